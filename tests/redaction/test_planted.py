"""A secret that is sent in any way is in no table, log or export, and is shown to no judge or embedder."""

import json
import logging
import re
import sys

import grpc
import httpx
import psycopg
import zstandard
from psycopg import sql

import otel_traj
from otel_traj.formats.exporters.registry import NAMES
from otel_traj.judge.settings import JudgeSettings
from otel_traj_collector.settings.service import Settings
from support import cli, cli_in_process
from support.judge import vectors, verdict
from support.llm_openai import reply
from support.ports import free_port
from support.secrets import planted
from support.spans import Tracing, assistant, call, otlp, result, system, user
from support.waiting import wait_for

SECRET, MARK = planted(3), b"[REDACTED:github_token]"
TOKEN_ID = 918273645
ZSTD = b"\x28\xb5\x2f\xfd"


def assert_clean(*places):
    everything = b"".join(place if isinstance(place, bytes) else place.encode() for place in places)
    assert not re.search(f"{SECRET[4:]}|{TOKEN_ID}".encode(), everything)


def play(tracing):
    """A run with the secret in every place that a span has for text."""
    s, nested = SECRET, json.dumps({SECRET: [SECRET]})
    labels = dict.fromkeys(("user.id", "gen_ai.conversation.id", "otel_traj.run.group", "otel_traj.run.task"), s)
    details = {
        "otel_traj.request.settings": nested,
        "otel_traj.prompt_token_ids": f"[{TOKEN_ID}]",
        "otel_traj.completion_token_ids": f"[{TOKEN_ID}]",
        "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": "lookup", "description": s}]),
        "otel_traj.unsent.messages": json.dumps([user(s)]),
    }
    picture = {"role": "user", "parts": [{"type": "uri", "modality": "image", "uri": f"https://shop.internal/?t={s}"}]}
    history, asks = [system(s), user(f"Use\n{s}"), picture], assistant(s, call("c1", key=nested), reasoning=s)
    more = {
        "otel_traj.run.tags": [s],
        "otel_traj.run.attributes": nested,
        "otel_traj.reward": 1,
        f"otel_traj.metric.{s}": 1,
    }
    with tracing.agent(s, **labels, **more):
        tracing.chat(history, asks, **details)
        tracing.ran_tool("c1", arguments={"key": nested}, result=nested, error=s)
        tracing.chat([*history, asks, result("c1", nested)], assistant(s), **details)
        with tracing.agent("helper", error=s):
            tracing.chat([user(s)], None, error=s)
    return tracing.spans


def raw_files(folder):
    """Unredacted, in each format that can be read again."""
    for name in ("spans", "trajectory", "atif", "otlp", "letta", "chat"):
        (folder / f"{name}.pb").write_bytes(otlp(play(Tracing(service=SECRET))))
        if name != "spans":
            options = ["--to", name, *(["--allow-inexact"] if name == "chat" else [])]
            text = cli_in_process.otel_traj("convert", folder / f"{name}.pb", *options, env={"OTEL_TRAJ_REDACT": "off"})
            assert SECRET in text.stdout
            (folder / f"{name}.pb").unlink()
            (folder / f"{name}.jsonl").write_text(text.stdout)
    return sorted(folder.iterdir())


def cells(database_url):
    with psycopg.connect(database_url) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'otel_traj'").fetchall()
        for (table,) in tables:
            for row in connection.execute(sql.SQL("SELECT * FROM otel_traj.{}").format(sql.Identifier(table))):
                for cell in row:
                    is_packed = isinstance(cell, bytes) and cell.startswith(ZSTD)
                    yield is_packed, zstandard.decompress(cell) if is_packed else repr(cell).encode()


def test_the_service_keeps_and_shows_no_planted_secret(database_url, llm, tmp_path, caplog):
    from otel_traj_collector.server.service import running

    files = raw_files(tmp_path)
    llm.default = lambda request: vectors(request) if request.path.endswith("embeddings") else verdict()
    models = {"embedding_model": "tiny", "embedding_base_url": f"{llm.url}/v1"}
    judge, grpc_port = JudgeSettings("judge", f"{llm.url}/v1", "sk-scripted"), free_port()
    caplog.set_level(logging.DEBUG)
    with (
        running(Settings(port=0, grpc_port=grpc_port, database_url=database_url, judge=judge, **models)) as service,
        httpx.Client(base_url=service.url, timeout=60) as api,
        otel_traj.Client(service.url) as client,
        grpc.insecure_channel(f"127.0.0.1:{grpc_port}") as channel,
    ):
        protobuf = {"content-type": "application/x-protobuf"}
        api.post("/v1/traces", content=otlp(play(Tracing())), headers=protobuf).raise_for_status()
        channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")(otlp(play(Tracing())))
        api.post("/v1/traces", json=json.loads((tmp_path / "otlp.jsonl").read_text())).raise_for_status()
        writer = otel_traj.TrajectoryWriter(database_url, processing=False)
        tracing = Tracing(processor=otel_traj.TrajectorySpanProcessor(writer))
        play(tracing)
        tracing.provider.shutdown()
        document = json.loads((tmp_path / "trajectory.jsonl").read_text())
        learnt = {"searchable_summary": SECRET, "lessons": [SECRET], "score_reasoning": SECRET, "id": "trajectory-1"}
        assert api.post("/v1/trajectories/import", json={"trajectories": [document | learnt]}).json()["added"] == 1
        cli_in_process.otel_traj("import", *files, "--url", service.url)
        client.create(SECRET, document["data"])
        client.update(client.create("support", {})["id"], data={SECRET: {"note": SECRET}}, tags=[SECRET])
        assert service.drain(60)
        wait_for(lambda: all(record["processing"]["state"] == "done" for record in client.list()))
        assert len(client.list()) == 12
        for route in ("search", "recall"):
            api.post(f"/v1/trajectories/{route}", json={"query": f"{route} {SECRET}"}).raise_for_status()
        exports = [api.get("/v1/trajectories/export", params={"to": to, "allow_inexact": True}) for to in NAMES]
        stored = list(cells(database_url))

    assert any(MARK in cell for is_packed, cell in stored if is_packed)
    assert_clean(*(cell for _, cell in stored))
    assert all(export.is_success for export in exports)
    assert sum(MARK in export.content for export in exports) >= 6
    assert_clean(*(export.content for export in exports))
    assert {request.path for request in llm.requests if MARK in request.body} == {
        "/v1/embeddings",
        "/v1/chat/completions",
    }
    assert_clean(caplog.text, *(request.body for request in llm.requests))


def test_convert_writes_no_planted_secret_from_any_format(tmp_path):
    for file in raw_files(tmp_path):
        done = cli_in_process.otel_traj("convert", file)
        assert MARK.decode() in done.stdout
        assert "exact" not in {turn["fidelity"] for turn in json.loads(done.stdout.splitlines()[0])["data"]["turns"]}
        assert_clean(done.stdout, done.stderr)


def test_the_span_processor_writes_no_planted_secret(tmp_path):
    tracing = Tracing(processor=otel_traj.TrajectorySpanProcessor(otel_traj.JsonlSink(tmp_path / "runs.jsonl")))
    play(tracing)
    tracing.provider.shutdown()
    written = (tmp_path / "runs.jsonl").read_bytes()
    assert MARK in written
    assert_clean(written)


def test_the_run_command_writes_no_planted_secret(tmp_path, llm):
    llm.script(reply(SECRET))
    body = {"model": "m", "messages": [{"role": "user", "content": SECRET}]}
    program = f"import httpx; httpx.post('{llm.url}/v1/chat/completions', json={body})"
    cli.otel_traj("run", "--output", tmp_path / "runs.jsonl", "--", sys.executable, "-c", program)
    [written] = [file.read_bytes() for file in tmp_path.iterdir()]
    assert MARK in written
    assert_clean(written)


def test_a_bad_pattern_stops_a_command_before_it_begins(tmp_path):
    bad = {"OTEL_TRAJ_REDACT_PATTERN": "(", "OTEL_TRAJ_GRPC_PORT": "0"}
    output = ["--output", tmp_path / "runs.jsonl"]
    for command in (["convert", tmp_path], ["run", *output, "true"]):
        assert "no RE2 pattern" in cli_in_process.error_line(*command, env=bad)
    assert "no RE2 pattern" in cli.error_line("serve", "--port", "0", "--data-dir", tmp_path, env=bad)
