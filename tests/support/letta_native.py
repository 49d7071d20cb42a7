"""The Letta server's recorded spans, as they are or edited, and the documents that they make."""

import gzip
import json
from base64 import b64encode

import msgspec
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_traj import pipeline
from support.letta_truth import FOLDER
from support.otlp_files import read_file


def native(scenario):
    """A fresh batch, which the test may edit."""
    return read_file(FOLDER / scenario / "native_otlp.jsonl.gz")


def named(batch, ending):
    return sorted((span for span in batch.spans if span.name.endswith(ending)), key=lambda span: span.start_ns)


def documents(*batches):
    return json.loads(msgspec.json.encode(pipeline.convert(batches)))


def requests_of(scenario):
    """The requests as the server sent them."""

    def with_base64_ids(fields):
        names = [name for name in ("traceId", "spanId", "parentSpanId") if fields.get(name)]
        return fields | {name: b64encode(bytes.fromhex(fields[name])).decode() for name in names}

    lines = gzip.decompress((FOLDER / scenario / "native_otlp.jsonl.gz").read_bytes()).splitlines()
    bodies = [json.loads(line, object_hook=with_base64_ids) for line in lines]
    return [json_format.ParseDict(body, ExportTraceServiceRequest(), True) for body in bodies]
