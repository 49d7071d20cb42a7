"""Sends trajectories that were read from files to the service."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from otel_traj import jsontext
from otel_traj.document import Trajectory
from otel_traj.errors import InvalidInputError

_REQUEST_BYTES = 2 * 2**20
_REQUEST_RECORDS = 200


class RecordSender:
    """Gathers records into requests that are small enough not to hold up ingest. Call `flush` after the last."""

    def __init__(self, post: Callable[[str, bytes], dict[str, Any]], on_refusal: Callable[[str], None]) -> None:
        self._post, self._on_refusal = post, on_refusal
        self._held: list[tuple[str, bytes]] = []
        self._held_bytes = 0
        self.counts = Counter[str]()

    def add(self, place: str, trajectory: Trajectory) -> None:
        encoded = jsontext.dumps(trajectory)
        if self._held_bytes + len(encoded) > _REQUEST_BYTES or len(self._held) == _REQUEST_RECORDS:
            self.flush()
        self._held.append((place, encoded))
        self._held_bytes += len(encoded)

    def flush(self) -> None:
        if self._held:
            self._send(self._held)
        self._held, self._held_bytes = [], 0

    def _send(self, records: list[tuple[str, bytes]]) -> None:
        body = b'{"trajectories":[%b]}' % b",".join(encoded for _, encoded in records)
        try:
            answer = self._post("/v1/trajectories/import", body)
        except InvalidInputError as error:
            if len(records) > 1:
                # Too large for a proxy on the way, or one record spoils the request.
                self._send(records[: len(records) // 2])
                self._send(records[len(records) // 2 :])
                return
            answer = {"refused": [{"index": 0, "reason": str(error)}]}
        self.counts.update({fate: answer.get(fate, 0) for fate in ("added", "known", "deleted")})
        for refusal in answer.get("refused", []):
            self._on_refusal(f"{records[refusal['index']][0]}: the service refused it. {refusal['reason']}")
