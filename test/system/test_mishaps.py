"""A few seeds of the programs under operators' mishaps, and that their rules can be broken."""

from __future__ import annotations

import struct
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from harness.mishaps.ledger import BrokenRuleError, History, Ledger, Reader, Write
from harness.mishaps.scenario import SCRATCH, run_seed, story


def test_no_mishap_costs_a_last_copy_or_misleads_a_reader(full: bool) -> None:
    totals: Counter[str] = Counter()
    for seed in range(200 if full else 10):
        with tempfile.TemporaryDirectory(prefix="mishaps-", dir=SCRATCH) as home:
            site, fault = run_seed(seed, Path(home))
            assert not fault, f"{story(site)}\n{fault}"
        totals += site.counts
    # Programs that refused everything would break no rule.
    assert totals["batches acknowledged after a mishap"] > 0
    assert totals["reads that reach the end"] > totals["reads that reach an error"] > 0


def stored(write: Write) -> bytes:
    return struct.pack(">q", write.offset) + write.sent[8:]


def test_a_hole_or_a_second_history_breaks_a_rule() -> None:
    ledger, history = Ledger(), History()
    first, old, new, after_new = (ledger.new_write(0, 1, 0) for _ in range(4))
    for write, offset in ((first, 0), (old, 1), (new, 1), (after_new, 2)):
        history.append(write, offset)

    def read(promised: History, *writes: Write) -> bool:
        reader = Reader(ledger, "here", 0, 0, promised)
        return all(reader.take(stored(write)) for write in writes)

    assert read(history, first, new, after_new)
    assert read(History(), first, old)
    for promised, writes, rule in (
        (history, (first, after_new), "is led from 1 to 2"),
        (history, (first, old), "where that leader has"),
        (History(), (first, old, after_new), "but it follows"),
    ):
        with pytest.raises(BrokenRuleError, match=rule):
            read(promised, *writes)


def test_only_a_whole_batch_at_its_own_offset_is_a_copy(tmp_path: Path) -> None:
    ledger, history = Ledger(), History()
    writes = [ledger.new_write(0, 1, 10) for _ in range(4)]
    for offset, write in enumerate(writes):
        history.append(write, offset)
    moved, flipped, whole, cut = (bytearray(stored(write)) for write in writes)
    moved[7] ^= 8
    flipped[-3] ^= 1
    (tmp_path / "file").write_bytes(moved + flipped + whole + cut[:-1])
    assert ledger.copies_in([tmp_path / "file"]) == {writes[2]}
