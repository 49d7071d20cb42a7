"""Probes and metrics for a process that has no other port."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse

from otel_traj.background import Processor
from otel_traj.errors import UnavailableError
from otel_traj.store.db.database import Database
from otel_traj.store.db.timeouts import statement_timeout
from otel_traj_collector.http.ports import listen
from otel_traj_collector.monitoring.arrivals import Arrivals
from otel_traj_collector.monitoring.monitor import MEDIA_TYPE, Monitor, report_of
from otel_traj_collector.server.listening import HttpServer, url_of
from otel_traj_collector.settings.service import Settings

_DATABASE_WAIT_S = 2


@contextmanager
def serving_probes(settings: Settings, database: Database, processor: Processor) -> Iterator[str]:
    """Yields their address."""
    app = _app(database, Monitor(database, partial(report_of, Arrivals(), processor)))
    with listen(settings.host, settings.port, "--metrics-port", "--metrics-host") as listener:
        server = HttpServer(app, listener, settings.access, grace_s=1)
        try:
            server.start()
            yield url_of(settings, listener.getsockname()[1])
        finally:
            server.stop()


def _app(database: Database, monitor: Monitor) -> FastAPI:
    app = FastAPI(
        openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    )

    @app.get("/healthz")
    async def liveness() -> Response:
        return JSONResponse({"status": "ok"})

    @app.get("/readyz")
    def readiness() -> Response:
        try:
            with statement_timeout(_DATABASE_WAIT_S):
                database.check_writable()
        except UnavailableError:
            # Its reason names the database's host, and this port asks for no key.
            return JSONResponse({"detail": "The database does not answer, or takes no writes."}, 503)
        return JSONResponse({"status": "ok"})

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(monitor.text(), media_type=MEDIA_TYPE)

    return app
