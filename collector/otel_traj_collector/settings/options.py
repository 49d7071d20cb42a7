"""The options of `serve` and `worker`, and the Settings that they make. Each option has an OTEL_TRAJ_* variable."""

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import click

from otel_traj import settings
from otel_traj.document.scores import RewardRange
from otel_traj.errors import SetupError
from otel_traj.redaction import Redactor
from otel_traj.settings import MIB, name_of
from otel_traj.store.limits import Limits
from otel_traj_collector.settings.access import AccessSettings, host_name
from otel_traj_collector.settings.service import DEFAULT_GRPC_PORT, MAX_PORT, RetentionSettings, Settings

# A compacted trace is one value in Postgres, which holds 1 GB at most.
_MAX_TRACE_MIB = 512
_MAX_WORKERS = 64
_LIMITS = Limits()
_SERVER_MODULES = (
    "fastapi",
    "huggingface_hub",
    "numpy",
    "onnxruntime",
    "openai",
    "pgvector",
    "platformdirs",
    "psutil",
    "psycopg",
    "tokenizers",
    "uvicorn",
    "zstandard",
)
_LEVELS = ("debug", "info", "warning", "error")

# A command's values, by their options' names with underscores.
Given = Mapping[str, Any]
_Value = TypeVar("_Value")


def _option(name: str, metavar: str | None, default: object, text: str, **more: Any) -> click.Option:
    shown: dict[str, Any] = {"metavar": metavar, "help": text, "show_envvar": True, "show_default": True}
    return click.Option([f"--{name}"], default=default, envvar=settings.variable_of(name), **shown, **more)


def _duration(name: str, default: str, text: str) -> click.Option:
    def parse(_context: click.Context, _param: click.Parameter, value: str) -> float:
        return settings.duration_s(value, name_of(name))

    return _option(name, "DURATION", default, text, callback=parse)


def _path(name: str, metavar: str, text: str) -> click.Option:
    """An empty value is none."""

    def parse(_context: click.Context, _param: click.Parameter, value: str | None) -> Path | None:
        return Path(value).expanduser().absolute() if value else None

    return _option(name, metavar, None, text, callback=parse)


def _count(name: str, default: int, text: str, high: int | None = None) -> click.Option:
    return _option(name, "N", default, text, type=click.IntRange(1, high))


def _port(name: str, default: int | None, text: str) -> click.Option:
    return _option(name, "PORT", default, text, type=click.IntRange(0, MAX_PORT))


def _switch(name: str, text: str) -> click.Option:
    return _option(name, None, False, text, is_flag=True)


def _choice(name: str, metavar: str, default: str, text: str, choices: tuple[str, ...]) -> click.Option:
    return _option(name, metavar, default, text, type=click.Choice(choices, case_sensitive=False))


DATABASE = [
    _path("data-dir", "FOLDER", "Where the embedded PostgreSQL keeps its data."),
    _option("database-url", "URL", None, "Use this PostgreSQL with pgvector instead of the embedded one."),
]

# These stay text, since the library reads them as it reads the environment. Keys are variables only, because other
# users of the machine can read a command line.
MODELS = [
    _option("embedding-model", "NAME", None, "Embed with this model at an endpoint instead of the local one."),
    _option("embedding-base-url", "URL", None, "Its endpoint. The key is OTEL_TRAJ_EMBEDDING_API_KEY."),
    _option("judge-model", "NAME", None, "Send finished runs to this LLM for a score, a summary and lessons."),
    _option("judge-base-url", "URL", None, "Its OpenAI-compatible endpoint. The key is OTEL_TRAJ_JUDGE_API_KEY."),
    _option("judge-rubric", "TEXT", None, "What the judge scores by, instead of whether the task was done."),
    _option("judge-rubric-file", "FILE", None, "The same, from a file."),
    _option("judge-concurrency", "N", "4", "How many calls to the judge run at once, over all workers."),
    _option("judge-sample-rate", "SHARE", "1", "The share of runs that is judged, from 0 to 1."),
    _option("judge-daily-tokens", "N", None, "No call starts once all workers have used this many in a UTC day."),
    _option("judge-max-input-tokens", "N", "24000", "Longer runs are cut to fit."),
    _option("judge-timeout", "DURATION", "2m", "How long the judge may take to answer."),
]

_PROCESS = [
    _duration("drain-timeout", f"{Settings.drain_s:g}s", "How long stopping may take after SIGTERM."),
    _choice("log-level", "LEVEL", "warning", "debug, info, warning or error. None logs the text of a run.", _LEVELS),
    _choice("log-format", "FORMAT", "text", "text, or json for one object a line.", ("text", "json")),
]

SERVE = [
    _option("host", "ADDRESS", Settings.host, "The address to listen on."),
    _port("port", Settings.port, "The port for OTLP/HTTP and REST. 0 takes a free one."),
    _port("grpc-port", DEFAULT_GRPC_PORT, "The port for OTLP/gRPC. 0 switches it off."),
    _count("workers", 1, "How many processes serve these ports.", _MAX_WORKERS),
    *DATABASE,
    _switch("allow-no-keys", "Listen beyond this machine although there is no API key."),
    _option(
        "allowed-host",
        "NAME",
        (),
        "A name under which a service without keys may be reached. Repeat it, or use commas.",
        multiple=True,
    ),
    _path("tls-cert", "FILE", "Serve HTTP and gRPC over TLS, with this certificate chain (PEM)."),
    _path("tls-key", "FILE", "The certificate's private key (PEM)."),
    _option("redact", "KINDS", "secrets", "What to remove beside secrets: email, phone, card or all. Or off."),
    _option("redact-pattern", "REGEX", None, "Also remove what this RE2 pattern matches."),
    _option("redact-patterns-file", "FILE", None, "Also remove what these patterns match, one a line."),
    _switch("drop-media", "Keep only the size and hash of images, sounds and files."),
    _option(
        "prune-older-than",
        "AGE",
        None,
        "Delete runs that began longer ago than this, such as 90d. "
        "Each --prune rule can name organisations: 90d,acme=7d,lab=off.",
    ),
    _option("prune-keep", "COUNT", None, "Delete all but this many of each organisation's newest runs."),
    _option("prune-below-score", "SCORE", None, "Delete finished runs that scored less than this."),
    _duration("prune-interval", "10m", "How often the --prune rules are applied."),
    _count("max-trace-spans", _LIMITS.trace_spans, "Spans that one trace may hold."),
    _count("max-trace-mib", _LIMITS.trace_bytes // MIB, "MiB that one trace may hold.", _MAX_TRACE_MIB),
    _count("max-backlog", _LIMITS.backlog_traces, "Traces that may wait for assembly before senders get 503."),
    _count("max-in-flight-mib", _LIMITS.in_flight_bytes // MIB, "MiB of requests that a process holds at once."),
    _duration("body-timeout", f"{_LIMITS.body_timeout_s}s", "How long each MiB of a body may take to arrive."),
    _duration("statement-timeout", f"{_LIMITS.statement_timeout_s}s", "How long a request waits for a query."),
    _option("reward-range", "LOW,HIGH", "0,1", "The rewards that map to the scores 0 and 1."),
    _duration("idle-timeout", "5m", "How long a silent run waits for its root span."),
    _duration("revision-window", "24h", "How long late spans can still revise a trajectory."),
    _option("trace-url", "TEMPLATE", None, "Where a run's page links to in your tracing backend, with {trace_id}."),
    *MODELS,
    _switch("no-processing", "Do not summarise, judge and embed in the background."),
    *_PROCESS,
]

WORKER = [
    *DATABASE,
    *MODELS,
    _port("metrics-port", None, "Answer /healthz, /readyz and /metrics on this port. 0 takes a free one."),
    _option("metrics-host", "ADDRESS", Settings.host, "The address for that port."),
    *_PROCESS,
]


def require_server() -> None:
    """Raise SetupError unless the [server] extra is installed. Nothing is imported."""
    for module in _SERVER_MODULES:
        if find_spec(module) is None:
            raise SetupError(
                f'This command needs the [server] extra ({module} is missing). Run: pip install "otel-traj[server]"'
            )


def service_settings(given: Given) -> Settings:
    """From the values of SERVE."""
    from otel_traj.judge.settings import JudgeSettings

    redactor = Redactor.parse(given["redact"], given["redact_pattern"], given["redact_patterns_file"])
    return Settings(
        host=given["host"],
        port=given["port"],
        grpc_port=given["grpc_port"],
        data_dir=given["data_dir"],
        database_url=given["database_url"] or None,
        processing=not given["no_processing"],
        workers=given["workers"],
        drain_s=given["drain_timeout"],
        access=AccessSettings(given["tls_cert"], given["tls_key"], given["allow_no_keys"], _allowed_hosts(given)),
        redactor=redactor.without_media(given["drop_media"]),
        retention=RetentionSettings(
            older_than_s=_rule(given, "prune_older_than", settings.age_s),
            keep=_rule(given, "prune_keep", settings.count),
            below_score=_rule(given, "prune_below_score", settings.share),
            interval_s=given["prune_interval"],
        ),
        limits=Limits(
            trace_spans=given["max_trace_spans"],
            trace_bytes=given["max_trace_mib"] * MIB,
            backlog_traces=given["max_backlog"],
            in_flight_bytes=given["max_in_flight_mib"] * MIB,
            body_timeout_s=given["body_timeout"],
            statement_timeout_s=given["statement_timeout"],
        ),
        reward_range=RewardRange.parse(given["reward_range"]),
        idle_s=given["idle_timeout"],
        revision_window_s=given["revision_window"],
        trace_url=given["trace_url"] or None,
        embedding_model=given["embedding_model"],
        embedding_base_url=given["embedding_base_url"],
        judge=JudgeSettings.read(given),
    )


def prune_rules(given: Given) -> str:
    """The rules as options, also those that came from the environment."""
    names = ("prune-older-than", "prune-keep", "prune-below-score")
    return " ".join(f"--{name} {rule}" for name in names if (rule := given[name.replace("-", "_")]))


def describe_database(database_url: str | None, data_dir: Path | None) -> str:
    """For people to read, so without the password."""
    from psycopg.conninfo import conninfo_to_dict

    from otel_traj.store.db.database import default_data_dir

    if not database_url:
        return f"{data_dir or default_data_dir()} (embedded PostgreSQL)"
    parts = conninfo_to_dict(database_url)
    return f"PostgreSQL ({' '.join(f'{key}={parts[key]}' for key in ('host', 'port', 'dbname') if key in parts)})"


def _allowed_hosts(given: Given) -> tuple[str, ...]:
    names = []
    for host in filter(None, (host.strip() for listed in given["allowed_host"] for host in listed.split(","))):
        if not (name := host_name(host)):
            raise SetupError(f"--allowed-host must be a name such as host.docker.internal, not {host!r}.")
        names.append(name)
    return tuple(names)


def _rule(given: Given, name: str, parse: Callable[[str, str], _Value]) -> dict[str | None, _Value | None]:
    """A value for each organisation, from text such as `90d,acme=7d,lab=off`."""
    values: dict[str | None, _Value | None] = {}
    for part in given[name].split(",") if given[name] else ():
        before, is_named, text = (piece.strip() for piece in part.rpartition("="))
        if (organization_id := before if is_named else None) in values or organization_id == "":
            raise SetupError(f"{name_of(name)} takes one value, and one NAME=VALUE for each organisation that differs.")
        values[organization_id] = None if text == "off" else parse(text, name_of(name))
    return values
