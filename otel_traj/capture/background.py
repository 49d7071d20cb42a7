"""Background responses, whose replies come in answer to a later request that names them."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from otel_traj.capture.faults import Guard, warn_once
from otel_traj.capture.watched import Received

if TYPE_CHECKING:
    from otel_traj.capture.calls import Call

PENDING_LIMIT = 1_000

_POLL_PATH = re.compile(r"/responses/([^/]+)(?:/cancel)?/?$")

# By response id, oldest first.
_pending: dict[str, "Call"] = {}


def await_reply(response_id: str, call: "Call") -> None:
    _pending[response_id] = call
    if len(_pending) > PENDING_LIMIT:
        warn_once("otel-traj has too many unfinished background responses, and stops following the oldest.")
        _pending.pop(next(iter(_pending.copy())), None)


def forget_pending() -> None:
    _pending.clear()


def poll_for(method: str, path: str) -> "Poll | None":
    """The poll that this request is, if it fetches or cancels a pending response."""
    found = _POLL_PATH.search(path) if _pending and method in ("GET", "POST") else None
    return Poll(found[1], call) if found and (call := _pending.get(found[1])) else None


class Poll:
    """Has no span of its own. The first poll that finds the response finished hands it to the call that began it."""

    span = None

    def __init__(self, response_id: str, call: "Call") -> None:
        self.recorder = call.recorder
        self.received = Received()
        self._response_id, self._call = response_id, call
        self._succeeded = False
        self._decompress: Callable[[bytes], bytes] | None = None

    def answered(self, status_code: int, decompress: Callable[[bytes], bytes] | None = None) -> None:
        self._succeeded, self._decompress = 200 <= status_code < 300, decompress

    def end(self, error: BaseException | None = None, *, drained: bool = False, dropped: bool = False) -> None:
        # A poll that fails says nothing about the response.
        if not self._succeeded:
            return
        self._succeeded = False
        with Guard("reading a background response"):
            body = b"".join(self.received.chunks)
            self.received.release()
            reply = self._call.read_reply(body if self._decompress is None else self._decompress(body))
            if reply.pending or not reply.complete or reply.id != self._response_id:
                self._call.keep_waiting()
            elif _pending.pop(self._response_id, None):
                self._call.finish(reply)
