"""Sends each finished user turn of a store once."""

import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

from otel_traj import jsontext
from otel_traj.client.spans import SpanSender
from otel_traj.formats.letta_code.transcript import files_in_store
from otel_traj.formats.letta_code.turns import UserTurn
from otel_traj.formats.sources import Fault
from otel_traj.letta.code.ledger import Ledger
from otel_traj.letta.code.tail import Tail


class Watcher:
    """The store is the queue: what was not acknowledged is read from it again."""

    def __init__(self, store: Path, sender: SpanSender, ledger: Ledger, idle_s: float) -> None:
        self._store, self._sender, self._ledger, self._idle_s = store.absolute(), sender, ledger, idle_s
        self._tails: dict[Path, Tail] = {}
        # The version of each file when it was last read, and whether it was idle by then.
        self._read: dict[Path, tuple[str, bool]] = {}
        self._reported: set[Fault] = set()

    def poll(self) -> Iterator[UserTurn | Fault]:
        """Send what is new, and yield each turn once it is acknowledged. After UnavailableError, poll again later."""
        paths = files_in_store(self._store)
        for gone in self._tails.keys() - set(paths):
            del self._tails[gone]
        for path in paths:
            for item in self._guarded(path):
                if not isinstance(item, Fault):
                    yield item
                elif item not in self._reported:
                    self._reported.add(item)
                    yield item

    def _guarded(self, path: Path) -> Iterator[UserTurn | Fault]:
        try:
            yield from self._follow(path)
        except FileNotFoundError:
            pass  # Its conversation has just been deleted.
        except OSError as error:
            yield Fault(f"{path}: {error.strerror}.")

    def _follow(self, path: Path) -> Iterator[UserTurn | Fault]:
        stat = path.stat()
        version = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns}"
        is_idle = time.time() - stat.st_mtime >= self._idle_s
        if self._read.get(path) == (version, is_idle):
            return
        if not self._ledger.has(path.as_uri(), version):
            # Kept only after success, so that a failure leads to reading the file from its start.
            tail = self._tails.pop(path, None) or Tail(path)
            for item in tail.read():
                yield from [item] if isinstance(item, Fault) else self._send(item, path)
            if (is_idle or tail.transcript.is_answered) and (turn := tail.transcript.latest()):
                yield from self._send(turn, path)
            if is_idle:
                self._ledger.note(path.as_uri(), version)
            else:
                self._tails[path] = tail
        self._read[path] = version, is_idle

    def _send(self, turn: UserTurn, path: Path) -> Iterator[UserTurn | Fault]:
        # Only a turn that went on after it was given up has a second version. A rewritten file makes none.
        steps = [(len(step.earlier_attempts), len(step.results), step.end_ns) for step in turn.steps]
        version = hashlib.sha256(jsontext.dumps([turn.has_ended, turn.end_ns, steps])).hexdigest()[:16]
        if self._ledger.has(turn.trace_id, version):
            return
        receipt = self._sender.send(turn.batch())
        self._ledger.note(turn.trace_id, version)
        if receipt.refused:
            yield Fault(f"{path}: the service refused {receipt.refused} span(s). {receipt.reasons[0]}")
        yield turn
