"""`otel-traj serve`: the service in the foreground, until it is told to stop."""

import gc
import logging
import signal
import time
from pathlib import Path

import click

from otel_traj.errors import UnavailableError
from otel_traj.scores import RewardRange
from otel_traj_collector.cli.extras import require_server
from otel_traj_collector.settings import (
    DEFAULT_GRPC_PORT,
    Settings,
    is_switched_on,
    parse_duration_s,
    parse_grpc_port,
    parse_port,
)

_DEFAULTS = Settings()


def _option(name: str, metavar: str, default: object, text: str) -> click.Option:
    """Values stay text here, so that a bad one is our one line and not click's usage block."""
    variable = "OTEL_TRAJ_" + name.upper().replace("-", "_")
    given = None if default is None else str(default)
    return click.Option(
        [f"--{name}"], metavar=metavar, default=given, help=text, envvar=variable, show_envvar=True, show_default=True
    )


def database_options() -> list[click.Parameter]:
    return [
        _option("data-dir", "FOLDER", None, "Where the embedded PostgreSQL keeps its data."),
        _option("database-url", "URL", None, "Use this PostgreSQL with pgvector instead of the embedded one."),
    ]


def model_options() -> list[click.Parameter]:
    """Keys are variables only, since other users of the machine can read a command line."""
    return [
        _option("embedding-model", "NAME", None, "Embed with this model at an endpoint instead of the local one."),
        _option("embedding-base-url", "URL", None, "Its endpoint. The key is OTEL_TRAJ_EMBEDDING_API_KEY."),
        _option("judge-model", "NAME", None, "Send finished runs to this LLM for a score, a summary and lessons."),
        _option("judge-base-url", "URL", None, "Its OpenAI-compatible endpoint. The key is OTEL_TRAJ_JUDGE_API_KEY."),
        _option("judge-rubric", "TEXT", None, "What the judge scores by, instead of whether the task was done."),
        _option("judge-rubric-file", "FILE", None, "The same, from a file."),
        _option("judge-concurrency", "N", 4, "How many calls to the judge run at once, over all workers."),
        _option("judge-sample-rate", "SHARE", 1, "The share of runs that is judged, from 0 to 1."),
        _option("judge-daily-tokens", "N", None, "No call starts once all workers have used this many in a UTC day."),
        _option("judge-max-input-tokens", "N", 24_000, "Longer runs are cut to fit."),
        _option("judge-timeout", "DURATION", "2m", "How long the judge may take to answer."),
    ]


_OPTIONS: list[click.Parameter] = [
    _option("host", "ADDRESS", _DEFAULTS.host, "The address to listen on."),
    _option("port", "PORT", _DEFAULTS.port, "The port for OTLP/HTTP and REST. 0 takes a free one."),
    _option("grpc-port", "PORT", DEFAULT_GRPC_PORT, "The port for OTLP/gRPC. 0 switches it off."),
    *database_options(),
    _option("reward-range", "LOW,HIGH", "0,1", "The rewards that map to the scores 0 and 1."),
    _option("idle-timeout", "DURATION", "5m", "How long a silent run waits for its root span."),
    _option("revision-window", "DURATION", "24h", "How long late spans can still revise a trajectory."),
    *model_options(),
]


@click.command(params=_OPTIONS)
@click.option(
    "--no-processing",
    is_flag=True,
    help="Do not summarise, judge and embed in the background.  [env var: OTEL_TRAJ_NO_PROCESSING]",
)
def serve(
    host: str,
    port: str,
    grpc_port: str,
    data_dir: str | None,
    database_url: str | None,
    reward_range: str,
    idle_timeout: str,
    revision_window: str,
    no_processing: bool,
    **models: str | None,
) -> None:
    """Receive spans, store trajectories and serve the REST API."""
    require_server()
    # Imports make many objects and no garbage, so collecting among them only costs time, then and later.
    gc.disable()
    from otel_traj.processing.judging.settings import JudgeSettings

    _serve_until_stopped(
        Settings(
            host=host,
            port=parse_port(port),
            grpc_port=parse_grpc_port(grpc_port),
            data_dir=Path(data_dir).expanduser().absolute() if data_dir else None,
            database_url=database_url or None,
            processing=not (no_processing or is_switched_on("OTEL_TRAJ_NO_PROCESSING")),
            reward_range=RewardRange.parse(reward_range),
            idle_s=parse_duration_s(idle_timeout, "--idle-timeout (OTEL_TRAJ_IDLE_TIMEOUT)"),
            revision_window_s=parse_duration_s(revision_window, "--revision-window (OTEL_TRAJ_REVISION_WINDOW)"),
            embedding_model=models["embedding_model"],
            embedding_base_url=models["embedding_base_url"],
            judge=JudgeSettings.read(models),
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
        if not service.is_private:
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
