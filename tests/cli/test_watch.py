import json
import shutil

import pytest

from otel_traj import Client
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.cli_in_process import error_line, otel_traj


def line(second, kind, **fields):
    return json.dumps({"kind": kind, "captured_at": f"2026-05-28T20:26:{second:02}Z", **fields}) + "\n"


ASKED = line(1, "user", text="Free space?") + line(2, "reasoning", text="Look.")
CALLED = line(2, "tool_call", name="df", argsText="{}", resultText="full", resultOk=False, source_line_id="c1")
ANSWERED = line(3, "assistant", text="None.")
NEXT = line(4, "user", text="Clean up") + line(5, "assistant", text="Done.")


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("XDG_STATE_HOME", "LETTA_TRANSCRIPT_ROOT", "LETTA_LOCAL_BACKEND_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def test_an_empty_home_says_where_it_looked(home):
    assert "~/.letta/transcripts" in error_line("watch", "letta-code", "--once")


def test_runs_arrive_grow_stay_deleted_and_return_to_an_emptied_service(home, database_url, database, monkeypatch):
    (path := home / ".letta/transcripts/agent-1/conv-1/transcript.jsonl").parent.mkdir(parents=True)
    with (
        running(Settings(port=0, database_url=database_url, processing=False)) as service,
        Client(service.url) as client,
    ):

        def watch(text, *options):
            with path.open("a") as file:
                file.write(text)
            done = otel_traj("watch", "letta-code", "--once", "--url", service.url, *options)
            return done.output, {run["task"]: run["data"]["metadata"]["status"] for run in client.list()}

        said, runs = watch(ASKED + CALLED + ANSWERED[:20])
        assert "Found letta-code: 1 file" in said
        assert "Skipped" not in said
        assert runs == {"Free space?": "running"}
        assert watch("", "--idle", "0")[1] == {"Free space?": "incomplete"}
        assert watch(ANSWERED[20:])[1] == {"Free space?": "completed"}
        [run] = client.list()
        first, _ = run["data"]["turns"]
        assert [(m["role"], m.get("is_error")) for m in first["messages"]][1:] == [("assistant", None), ("tool", True)]
        assert (run["data"]["metadata"]["conversation_id"], first["fidelity"]) == ("conv-1", "reconstructed")
        assert "Nothing has changed" in watch("")[0]

        said, runs = watch("{broken\n" + NEXT)
        assert "transcript.jsonl:5: broken JSON" in said
        assert "Sent 1 run " in said
        client.delete(run["id"])
        shutil.rmtree(home / ".local")
        assert watch("")[1] == {"Clean up": "completed"}

        with database.autocommit() as connection:
            connection.execute("TRUNCATE otel_traj.ledger, otel_traj.trajectories CASCADE")
        with monkeypatch.context() as patched:
            patched.setattr("otel_traj_collector.http.inputs.MAX_DEPTH", 4)
            refused = otel_traj("watch", "letta-code", "--once", "--url", service.url, exit_code=1)
        assert f"transcript.jsonl, {run['id']}: " in refused.stderr
        assert "No run was stored" in refused.stdout
        assert len(watch("")[1]) == 2
