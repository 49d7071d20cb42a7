"""What must hold of whatever a parser gives, all the way to the store and back out."""

from unittest import mock

import msgspec

from otel_traj import jsontext, pipeline
from otel_traj.assembly import assemble
from otel_traj.dialects import reading
from otel_traj.document import Trajectory, prompts, read_data
from otel_traj.document.scores import RewardRange
from otel_traj.formats.exporters.exporting import Export
from otel_traj.formats.exporters.registry import Options
from otel_traj.store import media
from otel_traj.store.histories import History
from otel_traj.store.ingest.packing import FORMAT, Packer, Unpacker
from otel_traj.store.records import columns

_OUTPUTS = ("atif", "otlp", "letta", "chat", "trl-sft", "trl-kto")


def _raise_again(_batch, _item, error):
    # Refusing a span that is nested too deeply is right. Any other error is a reader's bug, which the service hides.
    if not isinstance(error, RecursionError):
        raise error


def _with_prefixes(histories):
    for history in histories:
        while isinstance(history, History):
            yield history
            history = history.parent


def _documents(observations):
    return [run.trajectory(RewardRange()) for run in assemble(observations).runs]


def check_batch(batch):
    with mock.patch.object(reading, "_reject", _raise_again):
        observations = pipeline.observe(batch)
    packed = Packer("default").pack(observations)
    staged = Unpacker({each.key: each for each in _with_prefixes(packed.histories)}).unpack([(FORMAT, packed.body)])
    documents = _documents(observations)
    # Staging cuts large files out.
    before, after = (media.cut("default", jsontext.dumps(each))[0] for each in (documents, _documents(staged)))
    assert after == before, "staging changed a document"
    for document in documents:
        data = read_data(document.data)
        assert data is not None, "assembled data is not in the standard form"
        assert len(list(prompts(data))) == len(data.turns), "a turn has no prompt"
        check_trajectory(document)


def check_trajectory(trajectory):
    # Unlike jsontext.dumps, this mends no invalid text.
    encoded = msgspec.json.encode(trajectory)
    decoded = msgspec.json.decode(encoded, type=Trajectory)
    assert msgspec.json.encode(decoded) == encoded, "a document changed when it was read again"
    columns.data_columns(decoded.data, read_data(decoded.data))
    # One output for each input keeps executions quick.
    export = Export(Options(to=_OUTPUTS[len(encoded) % len(_OUTPUTS)], allow_inexact=True))
    for line in b"".join(piece for _, piece in export.pieces([decoded])).splitlines():
        msgspec.json.decode(line)
