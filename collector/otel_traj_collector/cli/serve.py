"""`otel-traj serve`: the service in the foreground, until it is told to stop."""

import gc
import logging
import signal
import time
from typing import Any

import click

from otel_traj.errors import UnavailableError
from otel_traj.scores import RewardRange
from otel_traj_collector.cli.extras import require_server
from otel_traj_collector.cli.service_options import access, limits, redaction, retention
from otel_traj_collector.cli.service_options.database import data_folder, database_options
from otel_traj_collector.cli.service_options.kinds import is_on, option, switch
from otel_traj_collector.cli.service_options.models import model_options
from otel_traj_collector.settings import DEFAULT_GRPC_PORT, Settings, parse_duration_s, parse_grpc_port, parse_port

_OPTIONS: list[click.Parameter] = [
    option("host", "ADDRESS", Settings.host, "The address to listen on."),
    option("port", "PORT", Settings.port, "The port for OTLP/HTTP and REST. 0 takes a free one."),
    option("grpc-port", "PORT", DEFAULT_GRPC_PORT, "The port for OTLP/gRPC. 0 switches it off."),
    *database_options(),
    *access.OPTIONS,
    *redaction.OPTIONS,
    *retention.OPTIONS,
    *limits.OPTIONS,
    option("reward-range", "LOW,HIGH", "0,1", "The rewards that map to the scores 0 and 1."),
    option("idle-timeout", "DURATION", "5m", "How long a silent run waits for its root span."),
    option("revision-window", "DURATION", "24h", "How long late spans can still revise a trajectory."),
    *model_options(),
    switch("no-processing", "Do not summarise, judge and embed in the background."),
]


@click.command(params=_OPTIONS)
def serve(**given: Any) -> None:
    """Receive spans, store trajectories and serve the REST API."""
    require_server()
    # Imports make many objects and no garbage, so collecting among them only costs time, then and later.
    gc.disable()
    from otel_traj.processing.judging.settings import JudgeSettings

    _serve_until_stopped(
        Settings(
            host=given["host"],
            port=parse_port(given["port"]),
            grpc_port=parse_grpc_port(given["grpc_port"]),
            data_dir=data_folder(given["data_dir"]),
            database_url=given["database_url"] or None,
            processing=not is_on(given, "no-processing"),
            access=access.read(given),
            redactor=redaction.read(given),
            retention=retention.read(given),
            limits=limits.read(given),
            reward_range=RewardRange.parse(given["reward_range"]),
            idle_s=parse_duration_s(given["idle_timeout"], "--idle-timeout (OTEL_TRAJ_IDLE_TIMEOUT)"),
            revision_window_s=parse_duration_s(
                given["revision_window"], "--revision-window (OTEL_TRAJ_REVISION_WINDOW)"
            ),
            embedding_model=given["embedding_model"],
            embedding_base_url=given["embedding_base_url"],
            judge=JudgeSettings.read(given),
        )
    )


def _serve_until_stopped(settings: Settings) -> None:
    from otel_traj_collector.service import running

    gc.freeze()
    gc.enable()
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s", force=True)
    stop = StopRequest()
    with running(settings) as service:
        click.echo(f"otel-traj is listening on {service.url}")
        click.echo(f"Data is in {whereabouts(settings)}")
        if settings.grpc_port:
            click.echo(f"OTLP/gRPC is on port {settings.grpc_port}")
        if settings.judge and settings.judge.model:
            click.echo(f"Runs are judged by {settings.judge.model}")
        if not service.is_private and service.backend.gate.is_open():
            click.echo(f"Warning: anyone who can reach {settings.host} can read and change trajectories.", err=True)
        while not stop.is_made:
            if not service.is_serving:
                raise UnavailableError("The HTTP server stopped by itself. The log above says why.")
            time.sleep(0.1)


def whereabouts(settings: Settings) -> str:
    from psycopg.conninfo import conninfo_to_dict

    from otel_traj.store.database import default_data_dir

    if not settings.database_url:
        return f"{settings.data_dir or default_data_dir()} (embedded PostgreSQL)"
    parts = conninfo_to_dict(settings.database_url)
    return f"PostgreSQL ({' '.join(f'{key}={parts[key]}' for key in ('host', 'port', 'dbname') if key in parts)})"


class StopRequest:
    """The first signal only sets a flag, so that no start-up step is cut short. Ctrl-C again interrupts."""

    def __init__(self) -> None:
        self.is_made = False
        signal.signal(signal.SIGINT, self._receive)
        signal.signal(signal.SIGTERM, self._receive)
        # A closed terminal stops the database too, unless we run under nohup.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, self._receive)

    def _receive(self, number: int, _frame: object) -> None:
        if self.is_made and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.is_made = True
