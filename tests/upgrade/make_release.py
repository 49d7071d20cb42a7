"""Has a release fill a database, and keeps the dump and that release's answers for the upgrade tests.

Run it once for each release, with that release's code and test support first on the path:

    git archive REVISION | tar -x -C OLD
    PYTHONPATH=OLD:OLD/collector:OLD/tests python tests/upgrade/make_release.py
"""

import base64
import json
import os
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import anthropic
import openai

import otel_traj
from otel_traj.judge.settings import JudgeSettings
from otel_traj.store.db.migrate import bundled_migrations
from otel_traj.store.embedded import EmbeddedServer
from otel_traj.store.embedded.launcher import find_installation
from otel_traj.store.search.reembedding import ModelBacklog
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support import cli_in_process, llm_anthropic, llm_openai, llm_responses
from support.embeddings import embeddings
from support.judge import by_worth, runs_in, says, verdict
from support.keys import grpc_status, http_client, new_key
from support.letta_server import RECORDINGS, LettaServer
from support.llm import ScriptedServer, json_answer
from support.ports import free_port
from support.spans import PROTOBUF, Tracing, otlp
from support.varied_runs import VariedRuns
from support.waiting import wait_for

# So that no window has closed by the time the dump is read.
TEN_YEARS_S = 3650 * 86_400
QUERY = "Where is my parcel?"


def chat_log(request, answer, **fields):
    return {"messages": [{"role": "user", "content": request}, {"role": "assistant", "content": answer}], **fields}


CHAT_LOGS = [
    chat_log("Is the shop open?", "Until six, worth 0.75.", run_id="log-1", group="hours", reward=0.1 + 0.2),
    chat_log("Is the shop open?", "Perhaps, worth 0.25.", group="hours", model="qwen3", user_id="ann"),
    chat_log("Forget this.", "I will.", agent_id="deleted-log"),
]


def judging(request):
    if runs_in(request):
        return by_worth(request)
    if b"Confuse the judge" in request.body:
        return says("No verdict.")
    return llm_openai.error(503, "Busy.") if b"Keep the judge waiting" in request.body else verdict()


class Store:
    """The running release, with the key of one organisation."""

    def __init__(self, service, key, folder):
        self.service, self.key, self.folder = service, key, folder
        self.api = http_client(service, key)

    def ask(self, method, path="", **body):
        reply = self.api.request(method, f"/v1/trajectories/{path}", json=body or None).raise_for_status()
        return reply.json() if reply.content else None

    def records(self):
        return self.ask("GET", "?limit=1000")

    def send(self, spans):
        self.api.post("/v1/traces", content=otlp(spans), headers=PROTOBUF).raise_for_status()

    def store(self, spans):
        """The id of the run that is new afterwards, or else of the newest."""
        before = {record["id"] for record in self.records()}
        self.send(spans)
        assert self.service.drain()
        ids = [record["id"] for record in self.records()]
        return next((each for each in ids if each not in before), ids[0])

    def replay(self, *recordings):
        for name in recordings:
            for path in sorted((RECORDINGS.parent / "otlp" / name).glob("*-0*")):
                headers = {"content-type": "application/json"} if path.suffix == ".json" else PROTOBUF
                route = f"/v1/{path.name.partition('-')[0]}"
                self.api.post(route, content=path.read_bytes(), headers=headers).raise_for_status()

    def command(self, *arguments):
        env = {"OTEL_TRAJ_URL": self.service.url, "OTEL_TRAJ_API_KEY": self.key, "XDG_STATE_HOME": str(self.folder)}
        cli_in_process.otel_traj(*arguments, env=env)

    def backfill(self, *scenarios):
        with LettaServer(*scenarios) as letta:
            self.command("letta", "backfill", "--base-url", letta.url, "--restart")


def capture(store, user_id):
    """Three runs through instrument(), one for each API, with a tool that fails."""

    @otel_traj.tool
    def track(order: int) -> str:
        raise LookupError(f"No order {order}.")

    def failure():
        try:
            return track(7)
        except LookupError as error:
            return str(error)

    asked = [{"role": "user", "content": f"Where is my parcel? I am {user_id}."}]
    with ScriptedServer() as llm, ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, OTEL_TRAJ_API_KEY=store.key))
        otel_traj.instrument(endpoint=store.service.url)
        stack.callback(otel_traj.uninstrument)
        gpt = openai.OpenAI(base_url=llm.url, api_key="none", max_retries=0)
        claude = anthropic.Anthropic(base_url=llm.url, api_key="none")
        labels = {"user_id": user_id, "conversation_id": f"chat-{user_id}", "attributes": {"plan": "pro"}}

        calls = [llm_openai.tool_call(f"call-{user_id}", "track", '{"order": 7}')]
        for number, fields in enumerate([{"tool_calls": calls}, {"content": "I cannot find it."}]):
            body = llm_openai.completion(**fields) | {"id": f"chatcmpl-{user_id}-{number}", "model": "gpt-4o"}
            llm.script(json_answer(body))
        with otel_traj.run(agent_id="parcels", tags=["captured"], **labels) as run:
            reply = gpt.chat.completions.create(model="gpt-4o", messages=asked).choices[0].message.to_dict()
            result = {"role": "tool", "tool_call_id": calls[0]["id"], "content": failure()}
            gpt.chat.completions.create(model="gpt-4o", messages=[*asked, reply, result])
        run.reward(1 / 3)

        content = [llm_anthropic.thinking("A parcel.", "c2lnbmVk"), llm_anthropic.text("It is on its way.")]
        llm.script(llm_anthropic.reply(*content, id=f"msg_{user_id}", model="claude-sonnet-4-5"))
        with otel_traj.run(agent_id="parcels", **labels):
            list(claude.messages.create(model="claude-sonnet-4-5", max_tokens=50, messages=asked, stream=True))

        said = llm_responses.message("Which order?")
        llm.script(llm_responses.reply(said, id=f"resp_{user_id}", model="gpt-5"), llm_openai.error(500, "Down."))
        with suppress(openai.APIError), otel_traj.run(agent_id="parcels", **labels):
            first = gpt.responses.create(model="gpt-5", input=asked)
            gpt.responses.create(model="gpt-5", input="Order 7.", previous_response_id=first.id)
        assert otel_traj.flush()


def add_runs_by_every_route(store, runs):
    assert grpc_status(store.service, store.key, otlp(runs.spans_of("siblings"))) == "OK"
    store.replay("otel-openai-v2-logs--weather", "openinference-anthropic--retry", "vercel-ai-6--http500")
    capture(store, "ann")
    store.backfill("tool_call", "approval")
    logs = store.folder / "logs.jsonl"
    logs.write_text("".join(f"{json.dumps(log)}\n" for log in CHAT_LOGS))
    store.command("import", logs, RECORDINGS.parent / "letta-code/tool_call/messages.jsonl")
    store.ask("POST", agent_id="by-hand", data={"z": [1, 2.5, None], "a": "a posted note"})

    writer = otel_traj.TrajectoryWriter(store.service.settings.database_url, processing=False)
    tracing = Tracing(processor=otel_traj.TrajectorySpanProcessor(writer))
    with tracing.agent("writer"):
        tracing.tool_loop("Confuse the judge about order 9.")
    tracing.provider.shutdown()
    assert store.service.drain()


def kept(spans):
    return base64.b64encode(otlp(spans)).decode()


def fill(store, runs):
    ids = [store.store(runs.spans_of(shape)) for shape in ("agent", "delegating", "several_traces", "failing")]
    store.ask("POST", f"{ids[1]}/reward", reward=0.25)
    store.ask("PATCH", ids[3], tags=["outage", "überprüft"], outcome_score=0.1)

    deleted_spans = runs.spans_of("no_agent")
    store.ask("DELETE", deleted := store.store(deleted_spans))

    # The last call of a bare loop is a run of its own until the earlier ones arrive.
    *earlier, last = runs.spans_of("bare_loop")
    superseded = store.store([last])
    successor = store.store(earlier)
    assert superseded != successor == store.ask("GET", superseded)["id"]

    *begun, root = unfinished = runs.spans_of("delegating")
    store.store(begun)

    add_runs_by_every_route(store, runs)
    store.ask("POST", "rank", group="hours")
    [log] = store.ask("GET", "?agent_id=deleted-log")
    store.ask("POST", "erase", ids=[log["id"]])
    return {
        "deleted": [deleted, log["id"]],
        "superseded": {superseded: successor},
        "chat_logs": CHAT_LOGS,
        "spans": {"deleted": kept(deleted_spans), "unfinished": kept(unfinished), "unsent": kept([root])},
    }


def leave_work_queued(store):
    """One run awaits the judge, one its summary, and all that were embedded a second embedding model."""
    judged = store.ask("POST", agent_id="queued", data={"task": "Keep the judge waiting."})["id"]
    wait_for(lambda: store.ask("GET", judged)["processing"].get("judge", {}).get("reason"))
    store.service.backend.processor.stop()
    unprocessed = store.ask("POST", agent_id="queued", data={"task": "Water the ferns."})["id"]
    backlog = ModelBacklog(store.service.backend.database, "small")
    backlog.renew()
    backlog.queue.release(backlog.queue.claim())
    return {"queued": [judged, unprocessed]}


def leave_spans_staged(store, runs):
    store.service.backend.assembler.stop()
    before = store.records()
    store.send(staged := [span for shape in ("agent", "bare_loop", "several_traces") for span in runs.spans_of(shape)])
    store.replay("pydantic-ai--subagent", "otel-openai-v2-logs--retry")
    capture(store, "bob")
    store.backfill("parallel_tools")
    assert store.records() == before
    return kept(staged)


def answers_of(settings, folder, dump):
    runs = VariedRuns(7)
    with running(settings) as service:
        keys = {
            "default": new_key(service),
            "acme": new_key(service, "acme"),
            "ingest": new_key(service, scopes=["ingest"]),
            "revoked": new_key(service, revoked=True),
        }
        store, acme = (Store(service, keys[name], folder) for name in ("default", "acme"))
        # Trace and trajectory ids that the other organisation has too.
        acme.store(VariedRuns(7).spans_of("agent"))
        answers = {"keys": keys} | fill(store, runs) | leave_work_queued(store)
        answers["spans"]["staged"] = leave_spans_staged(store, runs)
        found = store.ask("POST", "search", query=QUERY, include_data=False)
        assert found["mode"] == "semantic"
        answers |= {"query": QUERY, "found": found["results"], "stats": store.ask("GET", "stats")}
        answers |= {"records": store.records(), "acme_records": acme.records()}

    options = ["--schema=otel_traj", "--extension=vector", "--no-owner", "--no-comments", "--restrict-key=fixture"]
    subprocess.run([find_installation() / "bin/pg_dump", *options, "--file", dump, settings.database_url], check=True)

    # What the release itself makes of the spans that are only staged in the dump.
    with running(replace(settings, processing=False)) as service:
        assert service.drain()
        known = {record["id"] for record in answers["records"]}
        records = Store(service, keys["default"], folder).records()
    return answers | {"staged_records": [record for record in records if record["id"] not in known]}


def main():
    target = Path(__file__).with_name("releases") / f"schema-{bundled_migrations()[-1].version:04}"
    target.parent.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        EmbeddedServer(Path(folder)) as postgres,
        ScriptedServer(embeddings()) as embedder,
        ScriptedServer(judging) as judge,
    ):
        settings = Settings(
            port=0,
            grpc_port=free_port(),
            database_url=postgres.url(),
            idle_s=TEN_YEARS_S,
            revision_window_s=TEN_YEARS_S,
            embedding_model="tiny",
            embedding_base_url=embedder.url,
            judge=JudgeSettings.read({"judge_model": "judge", "judge_base_url": judge.url}),
        )
        answers = answers_of(settings, Path(folder), target.with_suffix(".sql"))
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in answers.items()]
    target.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
