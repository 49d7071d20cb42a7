"""Recordings of real instrumentation give the same documents however they travel."""

import gzip
import json
import random
from base64 import b64encode
from pathlib import Path

import grpc
import httpx
import jsonschema
import msgspec
import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import otel_traj
from otel_traj import pipeline
from otel_traj.document import json_schema
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.otlp_files import read_file
from support.ports import free_port

RECORDINGS = sorted(truth.parent for truth in (Path(__file__).parent / "recordings/otlp").glob("*/truth.json"))
METHODS = {
    ExportTraceServiceRequest: "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    ExportLogsServiceRequest: "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}


def files_of(recording):
    return [
        file | {"path": recording / file["name"]}
        for file in json.loads((recording / "truth.json").read_bytes())["files"]
    ]


def converted(recording):
    return msgspec.to_builtins(pipeline.convert(read_file(file["path"]) for file in files_of(recording)))


@pytest.fixture(scope="module")
def expected():
    return {document["id"]: document["data"] for recording in RECORDINGS for document in converted(recording)}


@pytest.fixture
def service(database_url):
    with running(Settings(port=0, grpc_port=free_port(), database_url=database_url, processing=False)) as service:
        yield service


def shuffled_and_repeated(items):
    dice = random.Random(4)
    items = items + dice.sample(items, len(items) // 3)
    dice.shuffle(items)
    return items


def stored(service):
    assert service.drain(120)
    return {document["id"]: document["data"] for document in otel_traj.Client(service.url).iterate()}


def as_message(file):
    kind = ExportLogsServiceRequest if file["name"].startswith("logs") else ExportTraceServiceRequest
    if file["name"].endswith(".pb"):
        return kind.FromString(file["path"].read_bytes())

    def with_base64_ids(fields):
        ids = {
            key: b64encode(bytes.fromhex(fields[key])).decode()
            for key in ("traceId", "spanId", "parentSpanId")
            if fields.get(key)
        }
        return fields | ids

    return json_format.ParseDict(json.loads(file["path"].read_bytes(), object_hook=with_base64_ids), kind(), True)


def one_span_a_request(message):
    if isinstance(message, ExportLogsServiceRequest):
        yield message
        return
    for resource in message.resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                single = ExportTraceServiceRequest()
                single.resource_spans.add(resource=resource.resource).scope_spans.add(scope=scope.scope, spans=[span])
                yield single


def test_each_is_one_run_that_fits_the_schema():
    validator = jsonschema.Draft202012Validator(json_schema())
    for recording in RECORDINGS:
        [document] = converted(recording)
        validator.validate(document)


def test_over_http_as_they_were_sent(service, expected):
    with httpx.Client(base_url=service.url, timeout=60) as client:
        for file in shuffled_and_repeated([file for recording in RECORDINGS for file in files_of(recording)]):
            body, headers = file["path"].read_bytes(), {"content-type": file["content_type"]}
            if file["content_encoding"] == "gzip":
                body, headers["content-encoding"] = gzip.compress(body), "gzip"
            client.post(
                file["url_path"], content=iter([body]) if file["chunked"] else body, headers=headers
            ).raise_for_status()
    assert stored(service) == expected


@pytest.mark.slow
def test_over_grpc_one_span_at_a_time(service, expected):
    messages = [as_message(file) for recording in RECORDINGS for file in files_of(recording)]
    with grpc.insecure_channel(f"127.0.0.1:{service.settings.grpc_port}") as channel:
        for message in shuffled_and_repeated([single for whole in messages for single in one_span_a_request(whole)]):
            channel.unary_unary(METHODS[type(message)])(message.SerializeToString(), timeout=60)
    assert stored(service) == expected
