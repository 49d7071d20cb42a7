"""One function for each family of parsers. It takes the form that an input's first line names, and the rest."""

import re
import warnings

import msgspec
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from fuzz.checks import check_batch, check_trajectory
from fuzz.seeds import KEY
from fuzz.weighing import check_weight
from otel_traj import jsontext
from otel_traj.dialects import genai_writer, names
from otel_traj.dialects import values as literals
from otel_traj.dialects.letta import reprs
from otel_traj.document import read_data
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files.json_values import json_values
from otel_traj.formats.files.sources import Record, Request, Source
from otel_traj.formats.importers import registry
from otel_traj.letta.messages import read_messages
from otel_traj.letta.spans import plan
from otel_traj.otlp import Batch, read_json, read_protobuf, read_sdk_spans
from otel_traj.otlp.compression import decompressed
from otel_traj.otlp.json_writing import write_json_logs, write_json_traces
from otel_traj.otlp.protobuf import signal_of
from otel_traj.providers import endpoints, streams, values
from otel_traj.redaction import Redactor


def otlp(form, body):
    """`form` is like a file's name: traces.pb, logs.json, traces.pb.gzip."""
    signal, encoding, *compression = form.split(".")
    try:
        body = b"".join(decompressed(body, *compression)) if compression else body
        signal_of(body)
        batch = read_protobuf(body, signal) if encoding == "pb" else read_json(body, signal)
    except InvalidInputError:
        return
    written = write_json_traces(batch.spans)
    assert write_json_traces(read_json(written, "traces").spans) == written, "spans changed when written and read"
    check_batch(batch)


def dialects(_form, body):
    """Spans and log records with plain attributes, so that mutations reach the dialects and not OTLP's nesting."""
    try:
        given = msgspec.convert(jsontext.loads(body), Batch)
        batch = read_json(write_json_traces(given.spans), "traces")
        batch.logs = read_json(write_json_logs(given.logs), "logs").logs
    except (ValueError, RecursionError, InvalidInputError):
        return
    check_batch(batch)


def python_reprs(form, body):
    """Any text is safe to read, and the repr of a JSON value gives that value."""
    text = body.decode("utf-8", "replace")
    with warnings.catch_warnings(record=True) as printed:
        warnings.simplefilter("always")
        msgspec.json.encode([reprs.parse(text), literals.literal(text)])
    assert not printed, "reading a value printed a warning"
    value = jsontext.parsed(text)
    # Both parsers limit the depth, and one the length of a number.
    is_small = text.count("[") + text.count("{") < 90 and not re.search(r"\d{41}", repr(value))
    if form == "json" and isinstance(value, dict | list) and is_small:
        assert literals.literal(repr(value)) == value, "a literal was misread"
        assert reprs.parse(repr(value)) == (value, True), "a repr was misread"


def providers(path, body):
    """A request's line, and then the reply as the provider sends it."""
    request_body, _, reply_body = body.partition(b"\n")
    wire_format = endpoints.format_for(path)
    request = wire_format.read_request(path, jsontext.parsed(request_body.decode("utf-8", "replace")))
    whole = jsontext.parsed(reply_body.decode("utf-8", "replace"))
    wire_format.read_error(whole)
    reply = wire_format.read_reply(whole) if isinstance(whole, dict) else wire_format.read_stream(reply_body)
    attributes = {names.OPERATION: wire_format.operation, **genai_writer.reply_attributes(reply)}
    if request:
        attributes |= genai_writer.request_attributes(request)
    check_batch(read_sdk_spans([_span(1, "chat", attributes, 1, 2)]))


def files(name, body):
    """A file of any format that `import` takes."""
    source = Source.of_bytes(name, body)
    _check_blocks(source.head_text)
    for item in source.with_damage(registry._read(source)):
        if isinstance(item, Record):
            check_trajectory(item.trajectory)
        elif isinstance(item, Request):
            check_batch(item.batch)


def _check_blocks(text):
    by_line = [line + "\n" for line in text.split("\n")]
    whole, pieced = (list(json_values(blocks)) for blocks in (["".join(by_line)], by_line))
    assert [line for line, _ in whole] == [line for line, _ in pieced], "records depend on where blocks end"


def letta_records(_form, body):
    """A line with what the server stores of a run, and then the events of its stream."""
    first, _, stream = body.partition(b"\n")
    stored = values.mapping(jsontext.parsed(first.decode("utf-8", "replace")))
    run = read_messages((event, 5) for event in values.objects(streams.read_events(stream)))
    run.add_request(values.mapping(stored.get("request")))
    if messages := values.objects(stored.get("messages")):
        run.prefer(read_messages((message, None) for message in messages))
    run.add_run(values.mapping(stored.get("run")))
    metrics = {str(each.get("id")): each for each in values.objects(stored.get("step_metrics"))}
    run.add_steps(values.objects(stored.get("steps")), metrics)
    run.add_totals()
    root, children = plan(run, "history", content=True)
    spans = [_span(n, p.name, p.attributes, p.start_ns, p.end_ns) for n, p in enumerate([root, *children], 1)]
    check_batch(read_sdk_spans(spans))


def redaction(form, body):
    """Redacting twice changes nothing, JSON and documents keep their form, and no text hides a key after it."""
    redactor, text = Redactor.parse("all" if len(body) % 2 else "secrets"), body.decode("utf-8", "replace")
    value = jsontext.parsed(text)
    if form == "data" and isinstance(value, dict):
        once = redactor.data(value)
        assert redactor.data(once) == once, "redacting data again changed it"
        assert read_data(once) or not read_data(value), "data lost its standard form"
        msgspec.json.encode(once)
        return
    once = redactor.text(text)
    assert redactor.text(once) == once, "redacting text again changed it"
    assert type(jsontext.parsed(once)) is type(value) or isinstance(value, str), "JSON became invalid"
    key = KEY[:-4] + "Zz99"
    assert key in text or key not in redactor.text(f"{text} {key} "), "a key was missed"


def _span(number, name, attributes, start_ns, end_ns):
    context, parent = SpanContext(1, number, False), SpanContext(1, 1, False) if number > 1 else None
    return ReadableSpan(name, context, parent, attributes=attributes, start_time=start_ns, end_time=end_ns)


TARGETS = {
    "otlp": otlp,
    "bounds": check_weight,
    "dialects": dialects,
    "reprs": python_reprs,
    "providers": providers,
    "documents": files,
    "interchange": files,
    "letta_code": files,
    "letta_records": letta_records,
    "redaction": redaction,
}


def run_input(target, data):
    form, _, body = data.partition(b"\n")
    TARGETS[target](form.decode(), body)
