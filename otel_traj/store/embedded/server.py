"""Shares one server among processes: the first to come starts it, each keeps it up, the last to leave stops it."""

import atexit
import logging
import os
import shutil
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self
from urllib.parse import quote

from psycopg import pq

from otel_traj.errors import Error, SetupError
from otel_traj.store.embedded.cluster import PORT, Cluster, locked, release, would_block

logger = logging.getLogger(__name__)

# sun_path has 104 bytes on macOS and 108 on Linux, and the socket's own name takes 15.
_MAX_SOCKET_FOLDER_BYTES = 88
_OWNER_WAIT_S = 1
_WATCH_INTERVAL_S = 0.25
_RESTART_RETRY_S = 5
# These options are spelled out, so that PG* variables meant for another server do not apply.
_CONNECTION_OPTIONS = (
    f"port={PORT}&hostaddr=&options=&sslmode=disable&gssencmode=disable&channel_binding=disable"
    "&require_auth=none&target_session_attrs=any&connect_timeout=5"
)


class EmbeddedServer:
    """One process's use of the server in `data_dir`. At most one user at a time has `own`."""

    def __init__(self, data_dir: Path, *, own: bool = False) -> None:
        self._home = data_dir.expanduser().resolve() / "postgres"
        self._cluster = Cluster(self._home)
        self._socket_folder = self._cluster.data
        self._pid = os.getpid()
        self._closing = threading.Event()
        try:
            with ExitStack() as resources:
                self._make_home()
                if own:
                    self._become_owner(resources)
                self._shorten_socket_path(resources)
                self._join(resources)
                self._resources = resources.pop_all()
        except OSError as error:
            raise SetupError(
                f"Cannot keep the database in {self._home.parent} ({error}): choose another --data-dir."
            ) from error
        self._watcher = threading.Thread(target=self._watch, name="otel-traj-postgres-watcher", daemon=True)
        self._watcher.start()
        atexit.register(self.close)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres@/{database}?host={quote(bytes(self._socket_folder))}&{_CONNECTION_OPTIONS}"

    def close(self) -> None:
        # A forked child has a copy of this object, but the use of the server is its parent's.
        if self._closing.is_set() or os.getpid() != self._pid:
            return
        self._closing.set()
        atexit.unregister(self.close)
        self._watcher.join()
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _make_home(self) -> None:
        for folder in reversed(self._home.parents):
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                if os.geteuid() == 0:
                    # Whatever root's umask, the unprivileged server has to pass through.
                    folder.chmod(folder.stat().st_mode | 0o111)
        self._home.mkdir(mode=0o700, exist_ok=True)
        if (owner := self._home.stat().st_uid) != os.geteuid():
            raise SetupError(f"{self._home} belongs to uid {owner}: run as that user, or choose another --data-dir.")

    def _become_owner(self, resources: ExitStack) -> None:
        # A service that has just been killed holds the lock until its last thread is gone.
        deadline = time.monotonic() + _OWNER_WAIT_S
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                resources.callback(release, resources.enter_context(locked(self._home / "owner.lock", wait=False)))
                return
            time.sleep(0.02)
        raise SetupError(
            f"Another otel-traj service is using {self._home.parent}: stop it, or choose another --data-dir."
        )

    def _shorten_socket_path(self, resources: ExitStack) -> None:
        """Reach the socket through a link if its path is too long, or is one that libpq would misread."""
        if _suits_libpq(self._socket_folder):
            return
        short_enough = _suits_libpq(Path(tempfile.gettempdir(), "otel-traj-12345678", "data"))
        folder = tempfile.mkdtemp(prefix="otel-traj-", dir=None if short_enough else "/tmp")
        resources.callback(shutil.rmtree, folder, ignore_errors=True)
        self._socket_folder = Path(folder, "data")
        self._keep_link()

    def _keep_link(self) -> None:
        # Systems clear old files from the temporary folder.
        if self._socket_folder != self._cluster.data and not self._socket_folder.is_symlink():
            self._socket_folder.parent.mkdir(mode=0o700, exist_ok=True)
            if self._socket_folder.parent.lstat().st_uid == os.geteuid():
                self._socket_folder.symlink_to(self._cluster.data)

    def _join(self, resources: ExitStack) -> None:
        with locked(self._home / "control.lock"):
            resources.callback(self._leave, resources.enter_context(locked(self._home / "users.lock", shared=True)))
            self._cluster.ensure_running(self._accepts_connections)

    def _leave(self, users_lock: int) -> None:
        # If the folder has been deleted, Postgres notices and stops by itself.
        with suppress(FileNotFoundError), locked(self._home / "control.lock"):
            release(users_lock)
            if not would_block(self._home / "users.lock"):
                self._cluster.stop(self._accepts_connections)

    def _accepts_connections(self) -> bool:
        return pq.PGconn.ping(self.url().encode()) == pq.Ping.OK

    def _watch(self) -> None:
        while not self._closing.wait(_WATCH_INTERVAL_S):
            try:
                self._keep_link()
                # A server in another container answers, although we cannot see its process.
                if not self._cluster.postmaster() and not self._accepts_connections():
                    logger.warning("The embedded database has stopped. Starting it again.")
                    with locked(self._home / "control.lock"):
                        self._cluster.ensure_running(self._accepts_connections)
            except (Error, OSError) as error:
                logger.error("%s", error)
                self._closing.wait(_RESTART_RETRY_S)


def _suits_libpq(folder: Path) -> bool:
    path = str(folder)
    return path.isascii() and path.isprintable() and "," not in path and len(path) <= _MAX_SOCKET_FOLDER_BYTES
