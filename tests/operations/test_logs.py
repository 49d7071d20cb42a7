import json
import subprocess
import sys

import psycopg

from support.cli import error_line
from support.llm import json_answer
from support.operating import scrape, send, serving
from support.spans import one_run
from support.waiting import wait_for

PLANTED = "heliotrope-marmalade"

# Postgres's error then quotes the whole row, and so the conversation.
QUOTE_THE_ROW = """
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'No: %', NEW::text; END $$;
CREATE TRIGGER refuse BEFORE INSERT OR UPDATE ON otel_traj.trajectories FOR EACH ROW EXECUTE FUNCTION refuse();
"""

FAULTS = """
import logging, sys, threading, warnings
from otel_traj_collector.monitoring.logs import start_logging

start_logging(logging.DEBUG, as_json=False)
phrase = sys.argv[1]

def fail(*_):
    try:
        raise KeyError(phrase)
    except KeyError as error:
        raise ValueError(phrase) from error

thread = threading.Thread(target=fail)
thread.start()
thread.join()
type("Doomed", (), {"__del__": fail})()
warnings.warn(phrase)
logging.getLogger("mcp.server").warning(phrase)
logging.getLogger("otel_traj").error("%d", phrase)
fail()
"""


def test_failing_paths_log_no_text_of_a_run(database_url, no_model, llm):
    llm.default = json_answer({"error": {"message": f"Cannot read {PLANTED}"}}, 403)
    judge = ("--judge-model", "judge", "--judge-base-url", f"{llm.url}/v1")
    logs = ("--log-level", "debug", "--log-format", "json")
    with serving("--database-url", database_url, *judge, *logs, env={"OPENAI_LOG": "debug"}) as (process, api):
        send(api, one_run(PLANTED)).raise_for_status()
        wait_for(lambda: scrape(api)["processing_failures_total judge"])
        [record] = wait_for(lambda: [r for r in api.get("/v1/trajectories/").json() if PLANTED in str(r["processing"])])
        assert api.post("/v1/traces", json={"resourceSpans": PLANTED}).status_code == 400
        for call in ({"method": PLANTED}, {"method": "tools/call", "params": {"name": PLANTED, "arguments": PLANTED}}):
            accept = {"Accept": "application/json, text/event-stream"}
            api.post("/mcp", json={"jsonrpc": "2.0", "id": 1, **call}, headers=accept)
        with psycopg.connect(database_url) as connection:
            connection.execute(QUOTE_THE_ROW)
        assert api.post("/v1/trajectories/", json={"agent_id": "a", "data": {"text": PLANTED}}).status_code == 500
        assert api.post(f"/v1/trajectories/{record['id']}/process").status_code == 500
        send(api, one_run(PLANTED)).raise_for_status()
        assert PLANTED not in api.get("/metrics").text + api.get("/v1/diagnostics").text
        process.terminate()
        output, errors = process.communicate(timeout=60)
    assert PLANTED not in output + errors
    messages = " ".join(json.loads(line)["message"] for line in errors.splitlines())
    assert "could not be judged" in messages
    assert "RaiseException" in messages
    assert process.returncode == 0


def test_uncaught_errors_and_other_libraries_are_logged_by_type_and_place():
    errors = subprocess.run([sys.executable, "-c", FAULTS, PLANTED], capture_output=True, text=True).stderr
    assert PLANTED not in errors
    assert errors.count("\nValueError\n") == errors.count("caused by KeyError") == 3
    assert "mcp.server reported something" in errors
    assert "UserWarning at" in errors


def test_a_bad_log_level_is_one_line():
    assert "--log-level" in error_line("worker", "--log-level", "loud")
