"""`replctl dump` and the command line, on segments that are written here byte by byte."""

from __future__ import annotations

import os
import struct
import subprocess
import zlib
from pathlib import Path

import pytest

from harness.tools import REPLCTL, dump, json_lines, replctl

MESSAGE_BYTES = 40


def message(offset: int, value: bytes, key: bytes | None = None) -> bytes:
    """A magic 1 message, whose CRC the standard library can compute."""
    body = struct.pack(">bbq", 1, 0, 1_700_000_000_000 + offset)
    body += struct.pack(">i", -1 if key is None else len(key)) + (key or b"")
    body += struct.pack(">i", len(value)) + value
    return struct.pack(">qiI", offset, len(body) + 4, zlib.crc32(body)) + body


def write_segment(partition: Path, offsets: range | list[int], suffix: str = "") -> Path:
    path = partition / f"{offsets[0]:020}.log{suffix}"
    path.write_bytes(b"".join(message(offset, b"%06d" % offset) for offset in offsets))
    return path


def offsets(*words: object, status: int = 0) -> tuple[list[int], str]:
    result = replctl("dump", "--json", *words, status=status)
    return [record["offset"] for record in json_lines(result.stdout)], result.stderr


@pytest.fixture
def partition(tmp_path: Path) -> Path:
    path = tmp_path / "topic-0"
    path.mkdir()
    write_segment(path, range(5))
    write_segment(path, range(5, 10))
    return path


def test_flags_choose_the_records(partition: Path) -> None:
    assert offsets(f"{partition}/") == (list(range(10)), "")
    assert offsets(partition, "--from-offset", 4, "--max=3")[0] == [4, 5, 6]
    assert offsets(partition, "--from-time", 1_700_000_000_008)[0] == [8, 9]
    assert offsets(partition, "--from-offset", 10)[0] == []
    assert offsets(partition, "--max", 0)[0] == []
    assert offsets(partition / f"{5:020}.log", "--committed")[0] == [5, 6, 7, 8, 9]
    batch = dump(partition, "--batches", "--from-offset", 6)[0]
    assert (batch["file"], batch["position"], batch["magic"]) == (f"{5:020}.log", MESSAGE_BYTES, 1)
    assert replctl("dump", partition, "--batches", "--max", 1).stdout == (
        "0-0 2023-11-14T22:13:20.000Z count=1 bytes=40 magic=1 codec=none epoch=-1 "
        f"at={0:020}.log:0\n"
    )


def test_stored_text_cannot_drive_the_terminal(tmp_path: Path) -> None:
    text = 'é\x1b[2J\u009b\u202e\x7f"\\\n\0'
    segment = tmp_path / "copy"
    segment.write_bytes(message(0, text.encode(), b"\xed\xa0\x80\xff"))
    assert replctl("dump", segment).stdout == (
        r'0 2023-11-14T22:13:20.000Z key="\xed\xa0\x80\xff" '
        r'value="é\x1b[2J\u009b\u202e\x7f\"\\\n\x00"' + "\n"
    )
    line = replctl("dump", "--json", segment).stdout
    assert line[:-1].isprintable()
    assert (json_lines(line)[0]["value"], json_lines(line)[0]["key_base64"]) == (text, "7aCA/w==")
    assert "\\x1b[2J" in replctl("dump", tmp_path / "\x1b[2J", status=3).stderr


@pytest.mark.parametrize("tail", [message(10, b"cut")[:-1], b"\0" * 5000])
def test_a_torn_or_padded_tail_is_a_note(partition: Path, tail: bytes) -> None:
    with (partition / f"{5:020}.log").open("ab") as segment:
        segment.write(tail)
    for flags in ([], ["--committed"]):
        found, notes = offsets(partition, *flags)
        assert found == list(range(10))
        assert notes.count(f"position 200: the last {len(tail)} bytes") == 1


def test_damage_is_named_and_passed(partition: Path) -> None:
    segment = partition / f"{0:020}.log"
    data = bytearray(segment.read_bytes())
    data[2 * MESSAGE_BYTES - 1] ^= 1
    data[3 * MESSAGE_BYTES + 8] = 0x80
    segment.write_bytes(data)
    found, errors = offsets(partition, status=1)
    assert found == [0, 2, 5, 6, 7, 8, 9]
    assert f"{segment}, position 40: the batch's CRC does not match" in errors
    assert "position 120: the batch's length is impossible" in errors
    assert offsets(partition, "--committed", status=1)[0] == [0]


def test_an_unfinished_swap_shows_each_record_once(partition: Path) -> None:
    write_segment(partition, range(10, 12))
    write_segment(partition, [0, 3, 9], ".swap")
    write_segment(partition, [10], ".cleaned")
    (partition / f"{0:020}.log").rename(partition / f"{0:020}.log.deleted")
    assert offsets(partition)[0] == [0, 3, 9, 10, 11]


def test_segments_may_be_compacted_during_a_dump(partition: Path) -> None:
    (partition / f"{0:020}.log").write_bytes(message(0, b"x" * (4 << 20)))
    write_segment(partition, range(10, 12))
    with subprocess.Popen([REPLCTL, "dump", "--json", partition], stdout=subprocess.PIPE) as child:
        assert child.stdout
        # The first record is larger than the pipe, so the dump now waits within it.
        output = child.stdout.read(1)
        write_segment(partition, [0, 7], ".tmp").rename(partition / f"{0:020}.log")
        (partition / f"{5:020}.log").unlink()
        output += child.stdout.read()
    assert child.returncode == 0
    assert [record["offset"] for record in json_lines(output.decode())] == [0, 7, 10, 11]


def test_the_wrong_path_is_explained(partition: Path) -> None:
    index = partition / f"{0:020}.index"
    index.touch()
    (partition / "notes").mkdir()
    os.mkfifo(partition / "pipe")
    assert "name one partition" in offsets(partition.parent, status=3)[1]
    assert "is not a partition" in offsets(partition / "notes", status=3)[1]
    assert "is not a segment" in offsets(index, status=3)[1]
    assert "is not a segment" in offsets(partition / "pipe", status=3)[1]
    (partition / f"{10:020}.log").symlink_to("gone")
    assert f"{10:020}.log" in offsets(partition, status=3)[1]


def test_a_failed_write_fails_the_command(partition: Path) -> None:
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            [REPLCTL, "dump", partition], stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert result.returncode == 3
    assert b"cannot write the output" in result.stderr


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("", "Usage: replctl COMMAND"),
        ("dupm", "did you mean dump?"),
        ("dump", "expected PATH"),
        ("dump a b", "unexpected argument 'b'"),
        ("dump a --comitted", "did you mean --committed?"),
        ("dump a --offset=3", "did you mean --from-offset?"),
        ("dump a --zzz", "unknown option --zzz\n"),
        ("dump a --max", "--max needs a value"),
        ("dump a --max --json", "--max needs a value"),
        ("dump a --max 1x", "not '1x'"),
        ("dump a --max -1", "at least 0"),
        ("dump a --max 99999999999999999999", "whole number"),
        ("dump a --json=1", "takes no value"),
    ],
)
def test_wrong_usage_is_explained(words: str, text: str) -> None:
    result = replctl(*words.split(), status=2)
    assert text in result.stderr
    assert result.stdout == ""


def test_every_command_has_help_and_json() -> None:
    listed = [line.split()[0] for line in replctl("--help").stdout.split("\n") if line[:2] == "  "]
    assert "dump" in listed
    for command in listed:
        assert "--json" in replctl(command, "--help").stdout
        assert replctl("help", command).stdout == replctl(command, "--help").stdout
