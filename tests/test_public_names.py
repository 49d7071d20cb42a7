import inspect
import subprocess
import sys

import pytest

import otel_traj

PROMISED = [
    "AsyncClient",
    "Client",
    "Error",
    "InvalidInputError",
    "JsonlSink",
    "NotFoundError",
    "Recall",
    "ReplayError",
    "SetupError",
    "TrajectorySpanProcessor",
    "TrajectoryWriter",
    "UnavailableError",
    "art_groups",
    "flush",
    "instrument",
    "playbook",
    "replay",
    "run",
    "search_trajectories",
    "tool",
    "uninstrument",
]
SERVER_MODULES = {
    "fastapi",
    "mcp",
    "huggingface_hub",
    "numpy",
    "onnxruntime",
    "openai",
    "psycopg",
    "starlette",
    "uvicorn",
}


def modules_after(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_exactly_the_promised_names_are_public():
    assert otel_traj.__all__ == dir(otel_traj) == PROMISED


@pytest.mark.parametrize("name", PROMISED)
def test_each_name_loads_and_is_documented(name):
    value = getattr(otel_traj, name)
    assert callable(value)
    assert value.__doc__


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="instrumnet"):
        otel_traj.instrumnet  # noqa: B018


def test_the_import_alone_loads_no_dependency():
    assert not modules_after("import otel_traj") & (SERVER_MODULES | {"httpx", "msgspec", "opentelemetry"})


def test_what_an_agent_uses_loads_nothing_of_the_server():
    names = ", ".join(name for name in PROMISED if name != "TrajectoryWriter")
    assert not modules_after(f"from otel_traj import {names}") & (SERVER_MODULES | {"otel_traj_collector"})


def test_both_clients_have_the_same_methods_and_parameters():
    def methods(client):
        found = inspect.getmembers(client, inspect.isfunction)
        return {name: inspect.signature(f).parameters for name, f in found if name == "__init__" or name[0] != "_"}

    blocking, asynchronous = methods(otel_traj.Client), methods(otel_traj.AsyncClient)
    asynchronous["close"] = asynchronous.pop("aclose")
    assert blocking == asynchronous
    assert {"create", "list", "iterate", "get", "update", "delete", "reward", "process", "search", "stats"} < {
        *blocking
    }
