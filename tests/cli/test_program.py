import json
import os
import signal
import socket
import subprocess
import sys
from importlib.metadata import packages_distributions, requires, version

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from otel_traj_collector.cli import COMMANDS
from support.canned import canned_server, refusing_url
from support.cli import error_line, otel_traj, started


def installed_with(name, extras=()):
    """The distributions that installing this one brings, and itself."""
    found = {canonicalize_name(name)}
    for needed in map(Requirement, requires(name) or []):
        if needed.marker is None or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            found |= installed_with(needed.name, needed.extras)
    return found


@pytest.fixture(scope="module")
def base_install(tmp_path_factory):
    """An environment in which only what the base install brings can be imported."""
    base = installed_with("otel-traj")
    hidden = [
        module
        for module, owners in packages_distributions().items()
        if base.isdisjoint(map(canonicalize_name, owners)) and module not in sys.stdlib_module_names
    ]
    folder = tmp_path_factory.mktemp("base_install")
    (folder / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({hidden}))")
    return {"PYTHONPATH": folder}


def test_the_version_is_the_same_by_script_and_by_module():
    by_module = subprocess.check_output([sys.executable, "-m", "otel_traj_collector", "--version"], text=True)
    assert otel_traj("--version").stdout == by_module == f"otel-traj {version('otel-traj')}\n"


def test_help_lists_every_command_on_a_base_install(base_install):
    listed = otel_traj("--help", env=base_install).stdout.partition("Commands:\n")[2]
    assert [line.split()[0] for line in listed.splitlines()] == sorted(COMMANDS)


def test_convert_works_on_a_base_install(base_install, tmp_path):
    messages = [{"role": "user", "content": "Hello?"}, {"role": "assistant", "content": "Hello."}]
    (log := tmp_path / "chat.jsonl").write_text(json.dumps({"messages": messages}))
    assert json.loads(otel_traj("convert", log, env=base_install).stdout)["task"] == "Hello?"


@pytest.mark.parametrize("command", ["demo", "serve"])
def test_a_missing_extra_is_one_line_that_says_how_to_install_it(command, base_install):
    assert 'pip install "otel-traj[server]"' in error_line(command, env=base_install)


@pytest.mark.parametrize("command", [["list"], ["show", "trajectory-1"], ["search", "refund"]])
def test_a_stopped_service_is_one_line(command, base_install):
    with refusing_url() as url:
        assert f"No service answers at {url}" in error_line(*command, "--url", url, env=base_install)


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with canned_server(200, b"[]") as server, started("list", "--json", "--url", server.url, stdout=writer) as process:
        os.close(writer)
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_ctrl_c_is_quiet():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with started("list", "--url", url, preexec_fn=heed_ctrl_c) as process, silent.accept()[0] as connection:
            connection.recv(1)
            process.send_signal(signal.SIGINT)
            assert (process.stderr.read(), process.wait()) == ("", 130)


MISSED_CTRL_C = """
import signal, sys, threading, time
from otel_traj_collector.cli import main

def interrupt():
    sys.stdin.readline()
    while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "read":
        time.sleep(0.01)
    signal.raise_signal(signal.SIGINT)

threading.Thread(target=interrupt, daemon=True).start()
main()
"""


def test_a_ctrl_c_that_does_not_interrupt_the_read_still_ends_it():
    """One that comes just before the read begins is rare. One that another thread takes leaves the same state."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        command = [sys.executable, "-c", MISSED_CTRL_C, "list", "--url", f"http://127.0.0.1:{silent.getsockname()[1]}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=heed_ctrl_c) as process, silent.accept()[0]:
            process.communicate(b"\n", timeout=30)
    assert process.returncode == 130


def heed_ctrl_c():
    """A test run in the background inherits an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
