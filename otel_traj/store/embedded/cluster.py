"""One Postgres data folder and its server process: lock, create, start, stop."""

import fcntl
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from otel_traj.errors import SetupError, UnavailableError
from otel_traj.store.embedded.launcher import MAJOR_VERSION, Launcher


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[int]:
    """Hold a lock and yield its descriptor. A child that inherits the descriptor goes on holding it.

    Without `wait`, raises BlockingIOError if the lock is taken.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)


def release(descriptor: int) -> None:
    """Release a lock, also for forked children that hold a copy of its descriptor."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def would_block(path: Path, *, shared: bool = False) -> bool:
    try:
        with locked(path, shared=shared, wait=False) as descriptor:
            release(descriptor)
            return False
    except BlockingIOError:
        return True


# With no TCP listener, the port only names the socket file.
PORT = 5432

# These go on the command line, so that a new release can change them and no file can override them.
_FIXED_SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    # The server works in its data folder, so the socket is as private as the data, at any length of path.
    "unix_socket_directories": ".",
    # What has been acknowledged outlives a crash or a power cut.
    "fsync": "on",
    "synchronous_commit": "on",
    "full_page_writes": "on",
    # Parameters, failed statements and the details of errors quote conversations. So can an error's own message, and
    # the level "log" leaves those out while it keeps what stops a session or the server.
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_parameter_max_length": 0,
    "log_parameter_max_length_on_error": 0,
}
# These go in postgresql.conf, so that ALTER SYSTEM can override them.
_DEFAULT_SETTINGS = """\
# Written at every start. Change settings with ALTER SYSTEM.
timezone = 'UTC'
log_timezone = 'UTC'
default_text_search_config = 'pg_catalog.english'
jit = off
max_connections = 100
shared_buffers = 128MB
work_mem = 16MB
maintenance_work_mem = 256MB
autovacuum_work_mem = 64MB
random_page_cost = 1.1
# No helper processes to idle, and no shared memory in /dev/shm, which is small in containers.
io_method = sync
max_parallel_workers = 0
max_parallel_workers_per_gather = 0
max_parallel_maintenance_workers = 0
max_logical_replication_workers = 0
max_wal_senders = 0
wal_level = minimal
max_wal_size = 1GB
min_wal_size = 32MB
# Staged spans and queue rows live briefly.
autovacuum_naptime = 20s
autovacuum_vacuum_cost_limit = 1000
log_checkpoints = off
"""
_START_TIMEOUT_S = 300
_STOP_TIMEOUT_S = 60
_LEFTOVER_GRACE_S = 2
_MAX_LOG_BYTES = 1 << 20


class Cluster:
    def __init__(self, home: Path) -> None:
        self._home = home
        self.data = home / "data"
        self._log = home / "server.log"
        self._pid_file = self.data / "postmaster.pid"
        # Held by every process of the server. Unlike a pid file, it cannot outlive them.
        self._running_lock = home / "running.lock"
        self._child: subprocess.Popen[bytes] | None = None

    def postmaster(self) -> psutil.Process | None:
        """The main server process, if it lives. After a crash its pid may be any other program's."""
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int(self._pid_file.read_bytes().partition(b"\n")[0]))
            if process.name() == "postgres" and (str(self.data) in process.cmdline() or self._works_here(process)):
                return process
        return None

    def ensure_running(self, accepts_connections: Callable[[], bool]) -> None:
        """Adopt the running server, or start one."""
        began = time.monotonic()
        started: subprocess.Popen[bytes] | None = None
        while not accepts_connections():
            waited_s = time.monotonic() - began
            if waited_s > _START_TIMEOUT_S:
                raise UnavailableError(f"The embedded database is still not ready: see {self._log} and try again.")
            if started:
                if started.returncode is not None:
                    raise self._failure("start")
            elif not self._has_processes():
                started = self._start()
            elif waited_s > _LEFTOVER_GRACE_S and not self.postmaster():
                self._end_leftovers()
            time.sleep(0.01)

    def stop(self, accepts_connections: Callable[[], bool] = lambda: True) -> None:
        # A start that was interrupted may have no pid file yet.
        postmaster = self._child if self._child and self._child.returncode is None else self.postmaster()
        if not postmaster:
            return
        # A fast shutdown, then an immediate one, which the next start recovers from.
        requests = [signal.SIGINT, signal.SIGQUIT]
        if self.postmaster() and not accepts_connections():
            # Postgres never completes a fast shutdown that is asked for while it restarts after a backend's crash.
            requests = [signal.SIGQUIT]
        for request in requests:
            with suppress(psutil.NoSuchProcess):
                postmaster.send_signal(request)
            deadline = time.monotonic() + _STOP_TIMEOUT_S
            while time.monotonic() < deadline:
                if not self._has_processes():
                    return
                time.sleep(0.01)

    def _has_processes(self) -> bool:
        return would_block(self._running_lock, shared=True)

    def _works_here(self, process: psutil.Process) -> bool:
        try:
            return bool(process.cwd() == str(self.data))
        except psutil.Error:
            return False

    def _end_leftovers(self) -> None:
        """Ends backends that outlived their postmaster. A busy one runs on after a kill, and keeps a new server out."""
        for process in psutil.process_iter(["name"]):
            if process.info["name"] == "postgres" and self._works_here(process):
                with suppress(psutil.Error):
                    process.send_signal(signal.SIGQUIT)

    def _start(self) -> subprocess.Popen[bytes]:
        if postmaster := self.postmaster():
            raise SetupError(f"Another Postgres (pid {postmaster.pid}) is using {self.data}: stop it first.")
        launcher = Launcher(self._home)
        if self._log.exists() and self._log.stat().st_size > _MAX_LOG_BYTES:
            self._log.replace(self._log.with_suffix(".log.1"))
        if not self.data.exists():
            self._create(launcher)
        self._check_version()
        self._pid_file.unlink(missing_ok=True)
        (self.data / f".s.PGSQL.{PORT}.lock").unlink(missing_ok=True)
        settings = os.open(self.data / "postgresql.conf", os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW)
        with os.fdopen(settings, "w") as file:
            file.write(_DEFAULT_SETTINGS)

        options = [f"--{name}={value}" for name, value in _FIXED_SETTINGS.items()]
        process = self._child = self._launch(launcher, "postgres", ["-D", str(self.data), *options])
        threading.Thread(target=process.wait, name="otel-traj-postgres-reaper", daemon=True).start()
        return process

    def _create(self, launcher: Launcher) -> None:
        # The folder is renamed when it is complete, so that an interrupted first start leaves no broken database.
        partial = self._home / "data-partial"
        if partial.exists():
            shutil.rmtree(partial)
        launcher.make_folder(partial)
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-instructions"]
        # The built-in locale knows Unicode, and does not change with the system's C library.
        options += ["--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
        if self._launch(launcher, "initdb", ["-D", str(partial), *options]).wait() != 0:
            raise self._failure("be created")
        partial.rename(self.data)
        folder = os.open(self._home, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def _launch(self, launcher: Launcher, program: str, arguments: list[str]) -> subprocess.Popen[bytes]:
        with locked(self._running_lock) as lock, self._log.open("ab") as log:
            return launcher.start(program, arguments, log, lock)

    def _check_version(self) -> None:
        found = (self.data / "PG_VERSION").read_text().strip()
        if found != MAJOR_VERSION:
            raise SetupError(
                f"{self.data} was made by Postgres {found}, and this otel-traj has {MAJOR_VERSION}: "
                "use the release that made it, or another --data-dir."
            )

    def _failure(self, action: str) -> SetupError:
        lines = self._log.read_text(errors="replace").splitlines()[-8:]
        reasons = [line.partition(mark)[2] for line in lines for mark in ("FATAL:", "PANIC:", "error:") if mark in line]
        reason = (reasons or lines or ["no reason given"])[-1].strip()
        return SetupError(
            f"The embedded database could not {action} ({reason}): see {self._log}, or pass --database-url."
        )
