"""Packs what commands have read into requests for a Sender: spans and records for the service, spans for a backend."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

import httpx
from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.client.sender import JSON, TRACES_PATH, Sender, rejection_in
from otel_traj.document import Trajectory
from otel_traj.document.media import Object, map_files
from otel_traj.errors import AccessError, InvalidInputError, SetupError
from otel_traj.otlp import Batch, Span
from otel_traj.otlp.answers import Rejection
from otel_traj.otlp.json_writing import write_json_logs, write_json_traces
from otel_traj.otlp.writing import write_protobuf_spans
from otel_traj.settings import DEFAULT_URL, MIB

# In the answer to an import of no records: a value that changes when the service has another database.
STORE_HEADER = "otel-traj-store"

_IMPORT_PATH = "/v1/trajectories/import"
_REQUEST_BYTES = 8 * MIB
# Small enough not to hold up ingest.
_RECORDS_REQUEST_BYTES = 2 * MIB
_RECORDS_A_REQUEST = 200
# The files of a larger record are sent ahead of it, since the service takes 64 MiB at a time.
_WHOLE_RECORD_BYTES = 32 * MIB
_FILES_A_REQUEST = 1000
_BACKEND_REQUEST_BYTES = MIB

_Item = TypeVar("_Item")


def send_batch(sender: Sender, batch: Batch) -> Rejection:
    """Returns once the service has committed, with what it did not keep."""
    answers = [
        *(answer for _, answer in _post_in_parts(sender, TRACES_PATH, batch.spans, write_json_traces)),
        *(answer for _, answer in _post_in_parts(sender, "/v1/logs", batch.logs, write_json_logs)),
    ]
    return Rejection.total(
        Rejection(1, str(answer)) if isinstance(answer, InvalidInputError) else rejection_in(answer)
        for answer in answers
    )


def store_id(sender: Sender) -> str | None:
    """None if the service does not tell, or not to this key."""
    try:
        return str(sender.post(_write_records([], None), JSON, _IMPORT_PATH).headers.get(STORE_HEADER, "")) or None
    except (AccessError, SetupError):
        return None


def send_to_backend(sender: Sender, runs: Iterable[list[Span]]) -> Rejection:
    """In protobuf, which every backend accepts. A run's spans stay in one request."""
    rejections, waiting = [], bytearray()
    for spans in runs:
        # Protobuf messages that follow each other read as one.
        waiting += write_protobuf_spans(spans)
        if len(waiting) >= _BACKEND_REQUEST_BYTES:
            rejections.append(rejection_in(sender.post(bytes(waiting))))
            waiting.clear()
    if waiting:
        rejections.append(rejection_in(sender.post(bytes(waiting))))
    return Rejection.total(rejections)


class RecordBatcher:
    """Gathers records into requests. Call `flush` after the last."""

    def __init__(self, sender: Sender, on_refusal: Callable[[str, str], None]) -> None:
        """`on_refusal` is given a record's place and the reason."""
        self._sender, self._on_refusal = sender, on_refusal
        self._held: list[tuple[str, bytes]] = []
        self._held_bytes = 0
        self.counts = Counter[str]()

    def add(self, place: str, trajectory: Trajectory) -> None:
        encoded = jsontext.dumps(trajectory)
        if self._held_bytes + len(encoded) > _RECORDS_REQUEST_BYTES or len(self._held) == _RECORDS_A_REQUEST:
            self.flush()
        if len(encoded) <= _WHOLE_RECORD_BYTES:
            self._held.append((place, encoded))
            self._held_bytes += len(encoded)
            return
        self.flush()
        upload_id = uuid.uuid4().hex
        try:
            self._held.append((place, jsontext.dumps(self._with_uploaded_files(trajectory, upload_id))))
        except InvalidInputError as error:
            self._on_refusal(place, str(error))
        self.flush(upload_id)

    def _with_uploaded_files(self, trajectory: Trajectory, upload_id: str) -> Trajectory:
        placeholders: dict[str, str] = {}

        def with_placeholder(file: Object) -> Object:
            if not (isinstance(data := file.get("data"), str) and data and file.get("sha256") and "size_bytes" in file):
                return file
            return file | {"data": placeholders.setdefault(data, data)}

        def write(files: list[str]) -> bytes:
            return jsontext.dumps({"upload_id": upload_id, "files": files})

        # The first pass only finds the files.
        map_files(trajectory.data, with_placeholder)
        found = list(placeholders)
        for start in range(0, len(found), _FILES_A_REQUEST):
            some = found[start : start + _FILES_A_REQUEST]
            for files, answer in _post_in_parts(self._sender, "/v1/trajectories/import/files", some, write):
                if isinstance(answer, InvalidInputError):
                    raise answer
                placeholders.update(zip(files, jsontext.loads(answer.content)["placeholders"], strict=True))
        return replace(trajectory, data=map_files(trajectory.data, with_placeholder))

    def flush(self, upload_id: str | None = None) -> None:
        write = partial(_write_records, upload_id=upload_id)
        for records, answer in _post_in_parts(self._sender, _IMPORT_PATH, self._held, write):
            if isinstance(answer, InvalidInputError):
                self._on_refusal(records[0][0], str(answer))
                continue
            fates = jsontext.loads(answer.content)
            self.counts.update({fate: fates.get(fate, 0) for fate in ("added", "revised", "known", "deleted")})
            for refusal in fates.get("refused", []):
                self._on_refusal(records[refusal["index"]][0], f"the service refused it. {refusal['reason']}")
        self._held, self._held_bytes = [], 0


def _write_records(records: list[tuple[str, bytes]], upload_id: str | None) -> bytes:
    upload = f',"upload_id":"{upload_id}"' if upload_id else ""
    return b'{"trajectories":[%b]%b}' % (b",".join(encoded for _, encoded in records), upload.encode())


def _post_in_parts(
    sender: Sender, path: str, items: list[_Item], write: Callable[[list[_Item]], bytes]
) -> Iterator[tuple[list[_Item], httpx.Response | InvalidInputError]]:
    """Each part with its answer. A request that is too large, or spoilt by one item, is halved down to that item."""
    if not items:
        return
    body = write(items)
    if len(body) <= _REQUEST_BYTES or len(items) == 1:
        try:
            yield items, _from_a_service(sender, sender.post(body, JSON, path))
            return
        except InvalidInputError as error:
            if len(items) == 1:
                yield items, error
                return
    for half in (items[: len(items) // 2], items[len(items) // 2 :]):
        yield from _post_in_parts(sender, path, half, write)


def _from_a_service(sender: Sender, response: httpx.Response) -> httpx.Response:
    """Many web servers answer 200 to anything, and that must not count as delivered."""
    with suppress(ValueError):
        if isinstance(jsontext.loads(response.content or b"{}"), dict):
            return response
    raise SetupError(
        f"{sender.name} answered, but not as an otel-traj service does. Give its address, such as {DEFAULT_URL}."
    )
