"""What filters, erasure, MCP and assembly make of redacted runs."""

import json

import httpx

import otel_traj
from otel_traj.redaction import Redactor
from otel_traj_collector.settings.service import Settings
from support.judge import vectors
from support.secrets import planted
from support.spans import Tracing, assistant, otlp, user
from support.waiting import wait_for

ANN, SECRET = "ann@example.com", planted(4)


def test_a_user_is_found_and_erased_by_the_address_that_was_redacted(database_url, llm):
    from otel_traj_collector.server.service import running

    tracing, llm.default = Tracing(), vectors
    for address in (ANN, "bob@example.com"):
        with tracing.agent(**{"user.id": address, "otel_traj.run.tags": [address]}):
            tracing.tool_loop()
    models = {"embedding_model": "tiny", "embedding_base_url": f"{llm.url}/v1"}
    with (
        running(Settings(port=0, database_url=database_url, redactor=Redactor.parse("email"), **models)) as service,
        httpx.Client(base_url=service.url, timeout=60) as api,
        otel_traj.Client(service.url) as client,
    ):

        def use(name, **arguments):
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
            accept = {"Accept": "application/json, text/event-stream"}
            return api.post("/mcp", params={"user_id": ANN}, json=body, headers=accept).text

        api.post("/v1/traces", content=otlp(tracing.spans), headers={"content-type": "application/x-protobuf"})
        assert service.drain(60)
        wait_for(lambda: all(record["processing"]["state"] == "done" for record in client.list()))
        [hers] = client.list(user_id=ANN, tag=ANN)
        assert ANN not in json.dumps(hers)
        assert "order 7" in use("get_trajectory", id=hers["id"])
        use("search_trajectories", query=f"order {SECRET}")
        assert b"order [REDACTED:github_token]" in llm.requests[-1].body
        # As if it was stored before the rule was on.
        service.backend.records.create("default", "support", {"metadata": {"user_id": ANN}})
        assert len(client.list(user_id=ANN)) == 2
        erased = api.post("/v1/trajectories/erase", json={"user_id": ANN}).json()
        assert (erased["erased"], erased["staged_traces"], len(client.list())) == (2, 1, 1)


def test_a_turn_is_altered_by_a_history_that_the_provider_kept():
    tracing = Tracing()
    with tracing.agent():
        tracing.chat([user(SECRET)], assistant("Noted."))
        tracing.chat([user("Go on.")], assistant("Done."), **{"gen_ai.request.previous_response.id": "response-1"})
    assert [turn["fidelity"] for turn in tracing.document()["data"]["turns"]] == ["altered", "altered"]
