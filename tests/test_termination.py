"""Finished runs and rewards leave a process that is terminated, and the process ends as it would without us."""

import json
import os
import signal
import subprocess
import sys

import httpx
import pytest

from support.llm import Answer
from support.ports import free_port
from support.waiting import wait_for

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")

KILLED = -signal.SIGTERM

PRELUDE = """
import asyncio, ctypes, faulthandler, os, signal, sys, threading, time, otel_traj
from otel_traj.capture import instrument
from otel_traj.capture.export import delivery

# Nothing leaves unless the end of the process sends it.
delivery._BATCH_DELAY_S = 600

def work():
    with otel_traj.run() as run:
        pass
    run.reward(1)

def term():
    os.kill(os.getpid(), signal.SIGTERM)

def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()

def polite(number, frame):
    print("mine", flush=True)
    if callable(previous):
        previous(number, frame)
    signal.signal(number, previous)
    work()
    term()
    print("survived")
"""

ASYNCIO = """
async def main():
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    term()
    await stop.wait()
    print("mine", flush=True)
    work()
instrument(); asyncio.run(main())
"""

# As gunicorn's master does with --preload.
FORK = """
instrument(); signal.signal(signal.SIGTERM, lambda *_: print("master"))
if child := os.fork():
    sys.exit(-os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
signal.signal(signal.SIGTERM, signal.SIG_DFL); work(); term(); time.sleep(60)
"""

# pause() would return at the signal. This waits again, inside C.
STUCK_IN_C = """
instrument(); work(); libc = ctypes.CDLL(None); mutex = ctypes.create_string_buffer(128)
libc.pthread_mutex_init(mutex, None); libc.pthread_mutex_lock(mutex)
threading.Timer(0.1, term).start(); libc.pthread_mutex_lock(mutex)
"""

UNDER_THE_QUEUES_LOCK = """
instrument(); work()
code = compile("with lock: os.kill(os.getpid(), 15); time.sleep(0.05)\\ntime.sleep(60)", "", "exec")
lock = otel_traj.capture.lifecycle._installed.processors[0]._changed
exec(code, globals() | {"__name__": delivery.__name__})
"""

JOINED = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
provider.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter(os.environ["OTEL_TRAJ_URL"] + "/v1/traces")))
instrument(tracer_provider=provider); work(); term()
"""

FAILED_EXEC = """
instrument()
try:
    os.execv(os.devnull, ["nothing"])
except PermissionError:
    work()
os.execve(path=os.open("/bin/sh", os.O_RDONLY), argv=["sh", "-c", "echo new"], env={})
"""

PROGRAMS = {
    "no handler": ("instrument(); work(); term(); print('survived')", KILLED, ""),
    "handler before": ("previous = signal.signal(15, polite); instrument(); term()", KILLED, "mine"),
    "handler after": ("instrument(); previous = signal.signal(15, polite); term()", KILLED, "mine"),
    "handler exits": ("instrument(); signal.signal(15, lambda *_: sys.exit(3)); work(); term()", 3, ""),
    "handler exits at once": ("signal.signal(15, lambda *_: os._exit(4)); instrument(); work(); term()", 4, ""),
    "ignored": ("signal.signal(15, signal.SIG_IGN); instrument(); term(); work(); print('on')", 0, "on"),
    "looks untouched": (
        "instrument(); work(); print(signal.getsignal(15).name, signal.set_wakeup_fd(-1))",
        0,
        "SIG_DFL -1",
    ),
    "asyncio": (ASYNCIO, 0, "mine"),
    "asyncio, then the default": (ASYNCIO + "term()", KILLED, "mine"),
    "off the main thread": ("in_thread(instrument); work(); term(); time.sleep(60)", KILLED, ""),
    "off the main thread, at its end": ("in_thread(instrument); work(); term()", KILLED, ""),
    "the program's own faulthandler": (
        "instrument(); faulthandler.register(15, open(os.devnull, 'w'), chain=True); work(); term()",
        KILLED,
        "",
    ),
    "hangup": ("instrument(); work(); os.kill(os.getpid(), 1); print('survived')", -1, ""),
    "hangup under nohup": (
        "signal.signal(1, signal.SIG_IGN); instrument(); work(); os.kill(os.getpid(), 1); print('on')",
        0,
        "on",
    ),
    "hangup with a handler": (
        "instrument(); print(signal.signal(1, lambda *_: print('mine')).name); work(); os.kill(os.getpid(), 1)",
        0,
        "SIG_DFL\nmine",
    ),
    "exec": ("instrument(); work(); os.execlp('sh', 'sh', '-c', 'echo new; kill -HUP $$; echo on')", -1, "new"),
    "exec that fails": (FAILED_EXEC, 0, "new"),
    "forked worker": (FORK, signal.SIGTERM, ""),
    "stuck in C": (STUCK_IN_C, KILLED, ""),
    "under the queue's lock": (UNDER_THE_QUEUES_LOCK, KILLED, ""),
    "joined provider": (JOINED, KILLED, ""),
}


def python(source, url, under=()):
    command = [*under, sys.executable, "-c", PRELUDE + source]
    return subprocess.run(command, env=os.environ | {"OTEL_TRAJ_URL": url}, capture_output=True, text=True, timeout=50)


def names(sink):
    return sorted(span.name for span in sink.spans)


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_run_and_its_reward_arrive_and_the_program_ends_its_own_way(otlp_sink, name):
    source, status, said = PROGRAMS[name]
    done = python(source, otlp_sink.url)
    assert (done.returncode, done.stdout.strip(), done.stderr) == (status, said, "")
    assert names(otlp_sink) == ["invoke_agent", "otel_traj.reward"]


def test_process_1_outlives_the_signal_as_it_would_without_us(otlp_sink):
    source = "os.getpid = lambda: 1; instrument(); work(); print(otel_traj.termination._get_c_handler(15))"
    assert python(source, otlp_sink.url).stdout == "None\n"
    assert len(otlp_sink.spans) == 2


def test_a_signal_for_a_new_child_spares_its_parent(otlp_sink):
    source = """
instrument()
for _ in range(20):
    if not (child := os.fork()):
        time.sleep(60)
    os.kill(child, 15)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -15
"""
    done = python(source, otlp_sink.url)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_worker_that_has_recorded_nothing_keeps_the_default_action(otlp_sink, tmp_path):
    (program := tmp_path / "program.py").write_text(f"""{PRELUDE}
import multiprocessing
instrument()
def record():
    work(); term(); time.sleep(60)
def untouched():
    print(otel_traj.termination._get_c_handler(15), flush=True)
if __name__ == "__main__":
    for target in (untouched, record):
        worker = multiprocessing.get_context("spawn").Process(target=target)
        worker.start(); worker.join()
        print(worker.exitcode, flush=True)
""")
    environment = os.environ | {"OTEL_TRAJ_URL": otlp_sink.url}
    done = subprocess.run([sys.executable, program], env=environment, capture_output=True, text=True, timeout=50)
    assert done.stdout.split() == ["None", "0", str(KILLED)]
    assert names(otlp_sink) == ["invoke_agent", "otel_traj.reward"]


def test_a_daemon_that_closes_every_descriptor_is_not_taken_for_signalled(otlp_sink):
    source = """
import contextlib, socket
instrument(); time.sleep(0.1)
for number in range(64, 2, -1):
    with contextlib.suppress(OSError):
        os.close(number)
time.sleep(0.1)
pairs = [socket.socketpair() for _ in range(8)]
for one, other in pairs:
    one.send(b"a"); other.send(b"a")
if not os.fork():
    os._exit(len([os.fstat(end.fileno()) for pair in pairs for end in pair]))
print(os.waitstatus_to_exitcode(os.wait()[1])); work()
"""
    done = python(source, otlp_sink.url)
    assert (done.returncode, done.stdout, len(otlp_sink.spans)) == (0, "16\n", 2)


def test_work_that_hangs_does_not_keep_the_process_alive(otlp_sink):
    otlp_sink.default = Answer([otlp_sink.gate()])
    source = "instrument(); otel_traj.termination.LIMIT_S = 0.2; work(); term(); print('survived')"
    done = python(source, otlp_sink.url)
    assert (done.returncode, done.stdout) == (KILLED, "")


@pytest.mark.parametrize(("ending", "status"), [("term()", KILLED), ("os.execlp('true', 'true')", 0)])
def test_the_span_processor_writes_what_it_holds(tmp_path, ending, status):
    source = f"""
from opentelemetry.sdk.trace import TracerProvider
provider = TracerProvider()
provider.add_span_processor(otel_traj.TrajectorySpanProcessor(otel_traj.JsonlSink({str(tmp_path / "runs.jsonl")!r})))
attributes = {{"gen_ai.operation.name": "chat", "otel_traj.reward": 1}}
provider.get_tracer("app").start_span("chat", attributes=attributes).end()
{ending}
"""
    assert python(source, "").returncode == status
    assert json.loads((tmp_path / "runs.jsonl").read_text())["reward"] == 1


def test_uvicorn_finishes_its_request_and_raises_the_signal_again(otlp_sink, tmp_path):
    (tmp_path / "served.py").write_text(f"""{PRELUDE}
instrument()
async def app(scope, receive, send):
    term()
    await asyncio.sleep(0.3)
    work()
    await send({{"type": "http.response.start", "status": 204}})
    await send({{"type": "http.response.body"}})
""")
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "--port",
        str(port),
        "--lifespan",
        "off",
        "--app-dir",
        tmp_path,
        "served:app",
    ]

    def ask():
        try:
            return httpx.get(f"http://127.0.0.1:{port}", trust_env=False, timeout=30).status_code
        except httpx.ConnectError:
            return None

    with subprocess.Popen(command, env=os.environ | {"OTEL_TRAJ_URL": otlp_sink.url}) as server:
        try:
            assert (wait_for(ask), server.wait(30)) == (204, KILLED)
        finally:
            server.kill()
    assert names(otlp_sink) == ["invoke_agent", "otel_traj.reward"]
