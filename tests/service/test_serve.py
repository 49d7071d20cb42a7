import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from otel_traj.errors import SetupError
from otel_traj_collector.settings.service import Settings
from support.needs import ROOT
from support.waiting import wait_for

COMMAND = [str(Path(sys.executable).with_name("otel-traj")), "serve"]
WEATHER = ROOT / "tests/recordings/otlp/otel-genai-openai--weather"


@pytest.fixture
def serve(data_dir, no_model):
    started = []

    def serve(*arguments, **variables):
        defaults = {"OTEL_TRAJ_PORT": "0", "OTEL_TRAJ_DATA_DIR": str(data_dir), "OTEL_TRAJ_NO_PROCESSING": "1"}
        defaults["OTEL_TRAJ_GRPC_PORT"] = "0"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([*COMMAND, *arguments], env=os.environ | defaults | variables, **pipes))
        return started[-1]

    yield serve
    for process in started:
        process.terminate()
        process.communicate(timeout=60)


def client_of(process):
    line = process.stdout.readline()
    assert line.startswith("otel-traj is listening on http://127.0.0.1:"), process.communicate()
    return httpx.Client(base_url=line.split()[-1], timeout=60, trust_env=False)


def failure_of(process):
    output, errors = process.communicate(timeout=60)
    assert (process.returncode, output, errors.count("\n")) == (1, "", 1), errors
    return errors


def postgres_runs_in(data_dir):
    return any(data_dir.rglob("postmaster.pid"))


def test_acknowledged_spans_outlive_a_kill_and_signals_stop_everything(serve, data_dir, no_model):
    process = serve()
    with client_of(process) as api:
        for path in sorted(WEATHER.glob("*.pb")):
            protobuf = {"Content-Type": "application/x-protobuf"}
            api.post("/v1/traces", content=path.read_bytes(), headers=protobuf).raise_for_status()
    process.kill()
    process.wait()

    for stop in (signal.SIGTERM, signal.SIGINT):
        process = serve()
        with client_of(process) as api:
            assert str(data_dir) in process.stdout.readline()
            (record,) = wait_for(lambda api=api: api.get("/v1/trajectories/?status=completed").json())
            assert record["data"]["metadata"]["step_count"] == 2
            assert postgres_runs_in(data_dir)
            # The model is looked for in the background, and its absence is logged before it shows here.
            wait_for(lambda api=api: str(no_model) in api.get("/v1/diagnostics").json()["model_problem"])
            process.send_signal(stop)
            output, errors = process.communicate(timeout=60)
        assert (output, process.returncode) == ("", 0)
        (only_log_line,) = errors.splitlines()
        assert "Search uses words alone" in only_log_line
        assert not postgres_runs_in(data_dir)


def test_a_second_service_on_the_same_folder_is_refused(serve, data_dir, initialized):
    with client_of(serve()) as api:
        assert str(data_dir) in failure_of(serve())
        assert api.get("/readyz").status_code == 200


def test_variables_configure_the_service(serve, database_url, data_dir):
    process = serve(OTEL_TRAJ_DATABASE_URL=database_url, OTEL_TRAJ_REWARD_RANGE="-1,1")
    with client_of(process) as api:
        assert "dbname=test_" in process.stdout.readline()
        record = api.post("/v1/trajectories/", json={"agent_id": "a", "data": {}}).json()
        assert api.post(f"/v1/trajectories/{record['id']}/reward", json={"reward": 0}).json()["outcome_score"] == 0.5
    assert not postgres_runs_in(data_dir)


def test_a_busy_port_is_one_line(serve, data_dir):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in failure_of(serve("--port", str(port)))
    assert not postgres_runs_in(data_dir)


def test_a_busy_grpc_port_is_one_line_even_if_its_owner_would_share_it(serve, data_dir):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        line = failure_of(serve("--grpc-port", str(port)))
    assert f"Port {port} is in use" in line
    assert "--grpc-port" in line
    assert not postgres_runs_in(data_dir)


def test_a_wrong_database_url_is_one_line_without_the_password(serve):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/db"
        assert "hunter2" not in failure_of(serve("--database-url", url))


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OTEL_TRAJ_PORT", "70000"),
        ("OTEL_TRAJ_GRPC_PORT", "off"),
        ("OTEL_TRAJ_REWARD_RANGE", "1,1"),
        ("OTEL_TRAJ_IDLE_TIMEOUT", "soon"),
        ("OTEL_TRAJ_REVISION_WINDOW", "0"),
        ("OTEL_TRAJ_NO_PROCESSING", "perhaps"),
    ],
)
def test_a_bad_setting_is_one_line_that_names_it(serve, variable, value):
    assert variable in failure_of(serve(**{variable: value}))


def test_the_revision_window_must_cover_the_idle_time():
    with pytest.raises(SetupError, match="--revision-window"):
        Settings(idle_s=10, revision_window_s=5)
