"""python -m abi.renew MAJOR.MINOR: records this build as that release."""

import shutil
import sys
import tempfile
from pathlib import Path

from abi import nodes, surface
from harness.metadata import scripted_log
from harness.process import Process, run
from harness.protocol import Client, batch
from harness.repld import Repld
from harness.tools import ROOT, replctl


def write_leader(directory: Path) -> None:
    """A standalone leader that has given out one producer id, and stored one batch from it."""
    leader = Repld(directory).start("--topic", "t")
    with Client(leader.port) as client:
        records = batch([b"kept"], producer=client.producer_id(), sequence=0)
        assert client.produce("t", records) == (0, 0)
    leader.stop()
    for reserve in directory.rglob("repl.reserve"):
        reserve.unlink()  # It only holds room.


def write_files(files: Path, scratch: Path) -> None:
    client = surface.build_client(ROOT / "include", scratch / "client")
    (files / "metadata").mkdir(parents=True)
    run(["env", "-C", files, client, "write-store", "write-tier"])
    replctl("meta", scripted_log(scratch / "log"), "--write", files / "metadata")
    write_leader(scratch / "leader")
    shutil.move(scratch / "leader", files)
    nodes.write_archive(files, scratch / "nodes")


def record(release: Path, scratch: Path) -> None:
    shutil.copytree(ROOT / "include", release / "include")
    for library in surface.LIBRARIES:
        surface.write_baseline(library, release / f"{library}.abi")
    settings = surface.defaults(surface.setting_names())
    (release / "settings.txt").write_text("\n".join(settings) + "\n")
    (release / "flags.txt").write_text("\n".join(surface.flags()) + "\n")
    write_files(release / "files", scratch)


def main(version: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            record(Path(scratch, version), Path(scratch))
        finally:
            Process.kill_since(0)
        shutil.rmtree(surface.RELEASES / version, ignore_errors=True)
        shutil.copytree(Path(scratch, version), surface.RELEASES / version)


if __name__ == "__main__":
    main(sys.argv[1])
