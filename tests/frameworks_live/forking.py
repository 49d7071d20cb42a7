"""Runs Python programs in forks of a process that has their imports already, which are most of a case's cost.

    python forking.py serve SOCKET                         for one Python, one program at a time
    python forking.py run SOCKET [-m] PROGRAM ARGUMENTS    with this process's streams, folder and variables

The first program imports everything itself. Each later one finds the modules that those before it used.
"""

import atexit
import gc
import importlib.util
import json
import os
import runpy
import socket
import sys
from contextlib import suppress
from pathlib import Path


def run(address, *arguments):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.connect(address)
        socket.send_fds(server, [json.dumps([arguments, dict(os.environ), str(Path.cwd())]).encode()], [0, 1, 2])
        sys.exit(int(server.recv(16)))


def serve(address):
    used = Path(f"{address}.modules")
    used.touch()
    tried = {"__main__", "sitecustomize"}
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(address)
    listener.listen()
    print("ready", flush=True)
    for number in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), number)
    while True:
        client, _ = listener.accept()
        request, streams, _, _ = socket.recv_fds(client, 2**17, 3)
        arguments, variables, folder = json.loads(request)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
        for name in used.read_text().split():
            if name not in tried:
                tried.add(name)
                # Some are made by their packages, and have no file.
                with suppress(Exception):
                    importlib.import_module(name)
        sys.stdout.flush()
        # Else each fork's collector would copy the whole heap.
        gc.freeze()
        if (child := os.fork()) == 0:
            break
        for stream in streams:
            os.close(stream)
        with client:
            client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    listener.close()
    client.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    atexit.register(lambda: used.write_text(" ".join(list(sys.modules))))
    start(arguments)


def start(arguments):
    """As the interpreter would, so that `otel-traj run` gets in through PYTHONPATH."""
    sys.path[:1] = os.environ["PYTHONPATH"].split(os.pathsep)
    sys.modules.pop("sitecustomize", None)
    if importlib.util.find_spec("sitecustomize"):
        importlib.import_module("sitecustomize")
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        runpy.run_path(str(Path(sys.argv[0]).absolute()), run_name="__main__")


if __name__ == "__main__":
    {"run": run, "serve": serve}[sys.argv[1]](*sys.argv[2:])
