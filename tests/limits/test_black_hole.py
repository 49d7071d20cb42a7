import select
import socket
import threading
from contextlib import ExitStack, suppress

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from otel_traj.errors import UnavailableError
from otel_traj.store.db.database import open_database
from otel_traj.store.db.timeouts import statement_timeout


class Proxy:
    """While `swallowing`, it takes what is sent and passes nothing on."""

    def __init__(self, listener, path):
        self.listener, self.path, self.swallowing = listener, path, False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=self.listener.accept()[:1], daemon=True).start()

    def _relay(self, client):
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            server.connect(self.path)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                if not self.swallowing:
                    (server if source is client else client).sendall(data)


def test_a_proxy_that_swallows_everything_is_an_outage_that_ends(database_url):
    given = conninfo_to_dict(database_url)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        proxy = Proxy(listener, f"{given['host']}/.s.PGSQL.{given['port']}")
        url = make_conninfo(database_url, host="127.0.0.1", port=listener.getsockname()[1], connect_timeout=2)
        with open_database(url) as database:
            with ExitStack() as held:
                for _ in range(3):
                    held.enter_context(database.autocommit())
            proxy.swallowing = True
            # The first time-out also retires the other idle connections.
            for reason in ("no answer", "timeout expired"):
                with pytest.raises(UnavailableError, match=reason), statement_timeout(0.2), database.transaction():
                    pass
            proxy.swallowing = False
            with database.autocommit() as connection:
                assert connection.execute("SELECT 1").fetchone() == (1,)
