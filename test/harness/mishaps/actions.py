"""What an operator does, by accident or to recover from one."""

from __future__ import annotations

import random
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from harness.mishaps.ledger import BrokenRuleError, History, Reader
from harness.mishaps.nodes import PARTITIONS, Node, Site, Tier
from harness.repld import split_batches, stored_batches
from harness.tools import replctl

ACCEPTED_GAP = re.compile(r"repl\.removed\.(\d+)-(\d+)\.\d+")
RANDOM_ID = re.compile(r"-[\w-]{22}(?=$|[./])")


class Operator:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.chance = random.Random()
        self.node = site.leader
        self.backups: dict[str, tuple[Path, History]] = {}

    def act(self, chance: random.Random) -> None:
        self.chance = chance
        weights: dict[Callable[[], None], int] = {
            self.spoil_a_file: 8,
            self.delete_a_file_in_use: 1,
            self.delete_a_folder: 2,
            self.unmount_or_mount: 2,
            self.put_back_a_copy: 4,
            self.change_flags: 3,
            self.promote: 4,
            self.restart: 1,
            self.repair: 3,
        }
        (action,) = chance.choices(list(weights), list(weights.values()))
        self.site.counts[action.__name__.replace("_", " ")] += 1
        action()

    def note(self, text: str) -> None:
        self.site.trace.append(text.replace(f"{self.site.home}/", ""))

    def choose_node(self) -> Node:
        """Often the same one as last time, since one mishap can remove the traces of another."""
        site = self.site
        self.node = self.chance.choice(
            [self.node, site.leader, site.leader, site.follower, site.mirror]
        )
        return self.node

    def halt(self, node: Node) -> Node:
        self.site.stop(node, kills=self.chance.random() < 0.4)
        return node

    def choose_place(self) -> Node | Tier:
        """A tier, which stays in use, or a node, which is brought down."""
        if self.chance.random() < 0.25:
            return self.chance.choice(self.site.tiers)
        return self.halt(self.choose_node())

    def choose_file(self, folder: Path) -> Path | None:
        """Half of the time a segment. Random ids do not sway the choice, so seeds repeat."""
        files = [path for path in folder.rglob("*") if path.is_file()]
        if self.chance.random() < 0.5:
            files = [path for path in files if path.suffix == ".log"]
        files.sort(key=lambda path: RANDOM_ID.sub("", str(path)))
        return files[int(self.chance.random() * len(files))] if files else None

    def spoil_a_file(self) -> None:
        place = self.choose_place()
        with self.site.by_hand():
            if not (file := self.choose_file(place.data)):
                return
            data = bytearray(file.read_bytes())
            harm = (
                self.chance.choice(["delete", "empty", "cut", "flip", "flip"]) if data else "delete"
            )
            position = int(self.chance.random() * len(data))
            # A batch's first 16 bytes have no CRC, so they get more than their share.
            if file.suffix == ".log" and (batches := split_batches(bytes(data))):
                start = sum(map(len, batches[: int(self.chance.random() * len(batches))]))
                position = self.chance.choice([position, start + self.chance.randrange(16)])
            if harm == "delete":
                file.unlink()
            elif harm == "flip":
                data[position] ^= 1 << self.chance.randrange(8)
                file.write_bytes(data)
            else:
                file.write_bytes(data[: position if harm == "cut" else 0])
            self.note(f"{harm} {file}" + (f" at {position}" if harm in ("cut", "flip") else ""))

    def delete_a_file_in_use(self) -> None:
        node = self.choose_node()
        with self.site.by_hand():
            if file := self.choose_file(node.data):
                self.note(f"delete {file} while {node.name} runs")
                file.unlink()
                node.lost_open_files = True

    def delete_a_folder(self) -> None:
        """A partition's folder, or all that a disk holds."""
        node = self.halt(self.choose_node())
        folder = node.data / self.chance.choice(["", *(f"t-{n}" for n in range(PARTITIONS))])
        self.note(f"delete {folder}")
        with self.site.by_hand():
            shutil.rmtree(folder, ignore_errors=True)

    def unmount_or_mount(self) -> None:
        with self.site.by_hand():
            if not self.mount():
                tier = self.chance.choice(self.site.tiers)
                self.note(f"unmount {tier.name}")
                tier.mount_point.rename(tier.unmounted)
                tier.mount_point.mkdir()
                self.site.leader.adopt_bare_mount_point()
                self.site.mirror.adopt_bare_mount_point()

    def mount(self) -> bool:
        for tier in self.site.tiers:
            if tier.unmounted.exists():
                self.note(f"mount {tier.name}")
                shutil.rmtree(tier.mount_point)
                tier.unmounted.rename(tier.mount_point)
                tier.is_adopted = False
                return True
        return False

    def back_up(self, place: Node | Tier) -> None:
        """A copy of a running node is what a snapshot of its disk would hold."""
        copy = self.site.home / f"{place.name}.backup"
        shutil.rmtree(copy, ignore_errors=True)
        self.note(f"back up {place.name}")
        with self.site.paused():
            shutil.copytree(place.data, copy, copy_function=shutil.copyfile)
        history = History(place.history.writes.values() if isinstance(place, Node) else ())
        self.backups[place.name] = copy, history

    def put_back_a_copy(self) -> None:
        """Of a whole tier or data directory, of one partition's folder, or of one file."""
        places: list[Node | Tier] = [*self.site.nodes, *self.site.tiers]
        place = self.chance.choice([each for each in places if each.name in self.backups])
        copy, history = self.backups[place.name]
        part = Path(self.chance.choice(["", "", "t-0"]) if isinstance(place, Node) else "")
        if self.chance.random() < 0.25 and (file := self.choose_file(copy)):
            part = file.relative_to(copy)
            # Another history's segment of the same name is no older copy of this one.
            if self.site.ledger.is_superseded([file]):
                return
        if isinstance(place, Node):
            self.halt(place)
            place.history = History(() if part.name else history.writes.values())
        target = place.data / part
        self.note(f"put back {target}")
        with self.site.by_hand():
            if (copy / part).is_file():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(copy / part, target)
            else:
                shutil.rmtree(target, ignore_errors=True)
                shutil.copytree(copy / part, target, copy_function=shutil.copyfile)

    def change_flags(self) -> None:
        """None of these is a decision to delete records."""
        node = self.halt(self.choose_node())
        if self.chance.random() < 0.5:
            node.uses_tier = not node.uses_tier
            self.note(f"run {node.name} {'with' if node.uses_tier else 'without'} --tier")
            return
        name, value = self.chance.choice(
            [
                ("local.retention.bytes", 0),
                ("local.retention.bytes", -1),
                ("segment.bytes", 2000),
                ("follower.fetch.last.tiered.offset.enable", "true"),
                ("repl.follow.accept.loss", "true"),
            ]
        )
        self.note(f"run {node.name} with {name}={value}")
        node.settings[name] = value

    def promote(self) -> None:
        site = self.site
        site.follower, site.leader = self.halt(site.leader), self.halt(site.follower)
        site.leader.history = History()
        self.note(f"promote {site.leader.name}")

    def restart(self) -> None:
        self.halt(self.choose_node())

    def run_replctl(self, *words: object) -> int:
        done = replctl(*words, status=None)
        self.note(f"replctl {' '.join(map(str, words))}: exit {done.returncode}")
        for line in (done.stdout + done.stderr).splitlines():
            self.note(f"  | {line}")
        if done.returncode not in (0, 1, 3):
            raise BrokenRuleError(f"replctl exits with {done.returncode}")
        return done.returncode

    def repair(self) -> None:
        """The node that is in the worst state, as an operator would."""
        site = self.site
        node = min(
            site.nodes, key=lambda node: (node.is_up, "error: " not in node.process.output())
        )
        self.halt(node)
        if self.chance.random() < 0.2:
            self.run_replctl("recover", node.data)
            return
        self.run_replctl("repair", "--apply", node.data)
        # A follower's leader has the records, so a gap there is never the operator's choice.
        if node is site.follower:
            return
        for partition in range(PARTITIONS):
            for file in node.data.glob(f"t-{partition}/repl.removed.*"):
                if gap := ACCEPTED_GAP.fullmatch(file.name):
                    offsets = range(int(gap[1]), int(gap[2]) + 1)
                    site.ledger.accepted |= {(partition, offset) for offset in offsets}

    def restore(self, tier: Tier) -> None:
        """A restore that reports no damage has given one history, with no hole."""
        target = self.site.home / f"{tier.name}.restored"
        if self.run_replctl("tier", "restore", f"file:{tier.data}", target) != 0:
            return
        self.site.counts["whole restores"] += 1
        for partition in range(PARTITIONS):
            batches = stored_batches(target / f"t-{partition}")
            reader = Reader(self.site.ledger, target.name, partition, 0, History())
            if not all(reader.take(stored) for stored in batches):
                raise BrokenRuleError(f"{reader.name} is given a bad batch at {reader.position}")
