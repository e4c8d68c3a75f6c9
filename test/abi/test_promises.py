"""Programs, settings and files of each earlier release still work with this build."""

import re
import struct
from pathlib import Path

import pytest

from abi import surface
from harness.process import run
from harness.protocol import Client, batch
from harness.repld import Repld
from harness.tools import BUILD, ROOT, replctl, writable_copy

RELEASES = sorted(surface.RELEASES.iterdir(), key=lambda path: [*map(int, path.name.split("."))])
READS = ["read-store", "read-tier", "read-metadata"]


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def release(request: pytest.FixtureRequest) -> Path:
    return Path(request.param)


@pytest.fixture(scope="module")
def client(release: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    return surface.build_client(release / "include", tmp_path_factory.mktemp("client") / "client")


@pytest.fixture
def files(release: Path, tmp_path: Path) -> Path:
    return writable_copy(release / "files", tmp_path / "files")


@pytest.mark.parametrize("library", surface.LIBRARIES)
def test_abidiff_finds_no_change_since_the_last_release(library: str, tmp_path: Path) -> None:
    """A field at the end of a growable struct is allowed, but only with a new minor version."""
    surface.write_baseline(library, tmp_path / "now.abi")
    report = surface.compare_baselines(RELEASES[-1] / f"{library}.abi", tmp_path / "now.abi")
    assert report.returncode == 0, report.stdout + report.stderr


def test_constants_and_fields_stay_where_they_were(release: Path, tmp_path: Path) -> None:
    promised = surface.layout(release / "include", tmp_path)
    now = surface.layout(ROOT / "include", tmp_path)
    assert promised["offsetof(repl_error, code)"] == 4
    assert {term: now.get(term) for term in promised} == promised


def test_functions_keep_their_types(release: Path) -> None:
    promised = surface.prototypes(release / "include")
    assert "const char *repl_version(void);" in promised
    source = "\n".join([surface.includes(release / "include"), *promised])
    run(["cc", "-std=c11", "-fsyntax-only", f"-I{ROOT / 'include'}", "-xc", "-"], stdin=source)
    called = {name for text in promised for name in re.findall(r"(repl_\w+)\(", text)}
    libraries = [BUILD / f"{library}.so" for library in surface.LIBRARIES]
    exported = run(["nm", "-D", "--defined-only", *libraries]).stdout
    assert called - set(re.findall(r" T (\w+)@@", exported)) == set()


def test_settings_keep_their_names_and_defaults(release: Path) -> None:
    promised = (release / "settings.txt").read_text().splitlines()
    assert "log.segment.bytes=1073741824" in promised
    assert surface.defaults([line.split("=")[0] for line in promised]) == promised


def test_programs_keep_their_flags(release: Path) -> None:
    promised = set((release / "flags.txt").read_text().splitlines())
    assert {"repld --dir", "replctl dump --json"} <= promised
    assert promised - set(surface.flags()) == set()


def test_old_client_works_with_files_of_today(client: Path, tmp_path: Path) -> None:
    steps = ["write-store", "write-tier", "read-store", "read-tier", "fetch"]
    run(["env", "-C", tmp_path, client, *steps])


def test_old_files_open_whole(client: Path, files: Path) -> None:
    run(["env", "-C", files, client, *READS])


def test_old_resume_records_are_trusted_after_a_crash(client: Path, files: Path) -> None:
    (files / "data/.kafka_cleanshutdown").unlink()
    (files / "data/recovery-point-offset-checkpoint").unlink()
    run(["env", "-C", files, client, "read-store"])


@pytest.mark.parametrize(
    "name",
    [
        "data/events-0/repl.resume",
        "data/events-0/repl.cursors",
        "data/table-2/*.log",
        "tier/librepl/catalog/*/1/*-commit-*",
        "tier/tiered-*/1/*.log",
        "metadata/*.checkpoint",
    ],
)
def test_client_notices_a_file_that_reads_differently(client: Path, files: Path, name: str) -> None:
    path = max(files.glob(name))
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)
    run(["env", "-C", files, client, *READS], status=1)


@pytest.mark.parametrize("has_crashed", [False, True])
def test_old_leader_goes_on_with_a_new_epoch_and_producer_id(
    files: Path, has_crashed: bool
) -> None:
    leader = Repld(files / "leader")
    if has_crashed:
        (leader.data / ".kafka_cleanshutdown").unlink()
    topic_id = (leader.data / "t-0/partition.metadata").read_text().split()[-1]
    [stored] = leader.batches("t")
    epoch, producer = struct.unpack_from(">i27xq", stored, 12)
    with Client(leader.start().port) as client:
        assert client.fetch("t", 0).batches == [stored]
        assert client.producer_id() > producer
        assert client.produce("t", batch([b"new"])) == (0, 1)
    leader.stop()
    assert struct.unpack_from(">i", leader.batches("t")[1], 12)[0] > epoch
    assert topic_id in replctl("meta", "--json", leader.data).stdout
