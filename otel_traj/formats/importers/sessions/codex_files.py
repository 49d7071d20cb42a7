"""Where Codex keeps its rollouts, and which of them belong together.

A rollout is one thread's file. A sub-agent's names its parent in its first line. A fork's, or that of a thread that was
taken back to an earlier turn, may begin where another rollout's history ends.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from otel_traj import jsontext
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files.sources import unpacked
from otel_traj.formats.importers.protocol import Found
from otel_traj.providers.values import mapping, text

_FOLDERS = ("sessions", "archived_sessions")
_NAME = re.compile(r"rollout-.*?(.{0,36})\.jsonl(\.zst|\.gz)?")
_PIECE_BYTES = 16_384


class Rollout(NamedTuple):
    path: Path
    thread_id: str
    parent_id: str | None
    name: str | None
    start_time: str


def parent_of(meta: dict[str, Any]) -> str | None:
    return text(meta.get("parent_thread_id")) or text(_spawn(meta).get("parent_thread_id"))


def _spawn(meta: dict[str, Any]) -> dict[str, Any]:
    return mapping(mapping(mapping(meta.get("source")).get("subagent")).get("thread_spawn"))


class Rollouts:
    """The rollout files in some folders, each flat or divided by date."""

    def __init__(self, folders: tuple[Path, ...]) -> None:
        self.by_id: dict[str, Rollout] = {}
        self.of_thread: dict[str, list[Rollout]] = defaultdict(list)
        self._children: dict[str | None, list[Rollout]] = defaultdict(list)
        paths = (path for f in folders for place in ("", "[0-9]*/*/*/") for path in f.glob(f"{place}rollout-*"))
        # While a file is being compressed it exists twice, and the plain one comes first.
        for path in sorted(paths, key=lambda path: path.name):
            if (name := _NAME.fullmatch(path.name)) and name[1] not in self.by_id:
                try:
                    rollout = _rollout(path)
                except (OSError, InvalidInputError):
                    # Reading it tells the user what is wrong.
                    rollout = Rollout(path, name[1], None, None, "")
                self.by_id[name[1]] = rollout
                self.of_thread[rollout.thread_id].append(rollout)
                self._children[rollout.parent_id].append(rollout)

    def children(self, thread_id: str, start_time: str) -> list[Rollout]:
        """The sub-agents that the thread started before its next rollout began."""
        later = [other.start_time for other in self.of_thread.get(thread_id, ()) if other.start_time > start_time]
        return [child for child in self._children.get(thread_id, ()) if not later or child.start_time < min(later)]

    def descendants(self, rollout: Rollout) -> Iterator[Path]:
        for child in self._children.get(rollout.thread_id, ()):
            yield child.path
            yield from self.descendants(child)


def discover(home: Path) -> Iterator[Found]:
    _listed.cache_clear()
    rollouts = _listed(tuple(home / name for name in _FOLDERS))
    for rollout in rollouts.by_id.values():
        if rollout.parent_id not in rollouts.of_thread:
            yield Found(rollout.path, list(rollouts.descendants(rollout)))


def around(path: Path | None) -> Rollouts:
    if path is None:
        return Rollouts(())
    folder = path.absolute().parent
    if re.fullmatch(r"\d{4}/\d\d/\d\d", "/".join(folder.parts[-3:])):
        folder = folder.parents[2]
    return _listed(tuple(folder.parent / name for name in _FOLDERS) if folder.name in _FOLDERS else (folder,))


# Listing the folders for each rollout would take quadratic time.
_listed = lru_cache(maxsize=4)(Rollouts)


@lru_cache(maxsize=100_000)
def _rollout(path: Path) -> Rollout:
    """Reads a rollout's first line. The result is cached, since that line never changes once it is whole."""
    line = bytearray()
    with path.open("rb") as file, suppress(StopIteration):
        pieces = unpacked(iter(lambda: file.read(_PIECE_BYTES), b""))
        while b"\n" not in (piece := next(pieces)):
            line += piece
        line += piece.partition(b"\n")[0]
    meta = mapping(mapping(jsontext.parsed(line.decode("utf-8-sig", "replace"))).get("payload"))
    if not (thread_id := text(meta.get("id"))):
        raise InvalidInputError("The first line does not name a thread.")
    kind = mapping(meta.get("source")).get("subagent")
    task_name = (text(meta.get("agent_path")) or "").rpartition("/")[2]
    name = text(meta.get("agent_role")) or task_name or text(meta.get("agent_nickname"))
    name = name or text(kind) or text(mapping(kind).get("other"))
    return Rollout(path, thread_id, parent_of(meta), name, text(meta.get("timestamp")) or "")
