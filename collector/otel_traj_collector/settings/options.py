"""The options of `serve` and `worker`, by subject. Each has an OTEL_TRAJ_* variable."""

import logging
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from otel_traj.errors import SetupError
from otel_traj.redaction import Redactor
from otel_traj.store.limits import MIB, Limits
from otel_traj_collector.monitoring.logs import start_logging
from otel_traj_collector.settings.access import AccessSettings, host_name
from otel_traj_collector.settings.service import RetentionSettings, Settings, is_switched_on, parse_duration_s

# A command's values, by their options' names with underscores.
Given = Mapping[str, Any]


def option(name: str, metavar: str, default: object, text: str) -> click.Option:
    """Values stay text here, so that a bad one is our one line and not click's usage block."""
    given = None if default is None else str(default)
    return click.Option(
        [f"--{name}"],
        metavar=metavar,
        default=given,
        help=text,
        envvar=_variable(name),
        show_envvar=True,
        show_default=True,
    )


def switch(name: str, text: str) -> click.Option:
    """Read it with `is_on`."""
    return click.Option([f"--{name}"], is_flag=True, help=f"{text}  [env var: {_variable(name)}]")


def is_on(given: Given, name: str) -> bool:
    return given[name.replace("-", "_")] or is_switched_on(_variable(name))


def setting(name: str) -> str:
    """Both ways to give the value that `Given` has under `name`, for a message."""
    return f"--{name.replace('_', '-')} ({_variable(name)})"


def duration_s(given: Given, name: str) -> float:
    return parse_duration_s(given[name], setting(name))


def _variable(name: str) -> str:
    return "OTEL_TRAJ_" + name.upper().replace("-", "_")


ACCESS: list[click.Parameter] = [
    switch("allow-no-keys", "Listen beyond this machine although there is no API key."),
    click.Option(
        ["--allowed-host"],
        metavar="NAME",
        multiple=True,
        envvar="OTEL_TRAJ_ALLOWED_HOST",
        show_envvar=True,
        help="A name under which a service without keys may be reached. Repeat it, or use commas.",
    ),
    option("tls-cert", "FILE", None, "Serve HTTP and gRPC over TLS, with this certificate chain (PEM)."),
    option("tls-key", "FILE", None, "The certificate's private key (PEM)."),
]


def read_access(given: Given) -> AccessSettings:
    hosts = [host.strip() for listed in given["allowed_host"] for host in listed.split(",")]
    return AccessSettings(
        tls_certificate=_file(given["tls_cert"]),
        tls_key=_file(given["tls_key"]),
        allow_no_keys=is_on(given, "allow-no-keys"),
        allowed_hosts=tuple(_name(host) for host in hosts if host),
    )


def _file(text: str | None) -> Path | None:
    return Path(text).expanduser().absolute() if text else None


def _name(host: str) -> str:
    if name := host_name(host):
        return name
    raise SetupError(f"--allowed-host must be a name such as host.docker.internal, not {host!r}.")


def database_options() -> list[click.Parameter]:
    return [
        option("data-dir", "FOLDER", None, "Where the embedded PostgreSQL keeps its data."),
        option("database-url", "URL", None, "Use this PostgreSQL with pgvector instead of the embedded one."),
    ]


def data_folder(text: str | None) -> Path | None:
    return Path(text).expanduser().absolute() if text else None


def whereabouts(database_url: str | None, data_dir: Path | None) -> str:
    """For people to read, so without the password."""
    from psycopg.conninfo import conninfo_to_dict

    from otel_traj.store.db.database import default_data_dir

    if not database_url:
        return f"{data_dir or default_data_dir()} (embedded PostgreSQL)"
    parts = conninfo_to_dict(database_url)
    return f"PostgreSQL ({' '.join(f'{key}={parts[key]}' for key in ('host', 'port', 'dbname') if key in parts)})"


# A compacted trace is one value in Postgres, which holds 1 GB at most.
_MOST_TRACE_MIB = 512
_DEFAULT = Limits()

LIMITS: list[click.Parameter] = [
    option("max-trace-spans", "N", _DEFAULT.trace_spans, "Spans that one trace may hold."),
    option("max-trace-mib", "N", _DEFAULT.trace_bytes // MIB, "MiB that one trace may hold."),
    option("max-backlog", "N", _DEFAULT.backlog_traces, "Traces that may wait for assembly before senders get 503."),
    option("max-in-flight-mib", "N", _DEFAULT.in_flight_bytes // MIB, "MiB of requests that a process holds at once."),
    option(
        "body-timeout", "DURATION", f"{_DEFAULT.body_timeout_s}s", "How long each MiB of a body may take to arrive."
    ),
    option(
        "statement-timeout", "DURATION", f"{_DEFAULT.statement_timeout_s}s", "How long a request waits for a query."
    ),
]


def read_limits(given: Given) -> Limits:
    return Limits(
        trace_spans=_count(given, "max_trace_spans"),
        trace_bytes=_count(given, "max_trace_mib", _MOST_TRACE_MIB) * MIB,
        backlog_traces=_count(given, "max_backlog"),
        in_flight_bytes=_count(given, "max_in_flight_mib") * MIB,
        body_timeout_s=duration_s(given, "body_timeout"),
        statement_timeout_s=duration_s(given, "statement_timeout"),
    )


def _count(given: Given, name: str, most: int = 10**9) -> int:
    text = given[name]
    if not (re.fullmatch(r"[0-9]{1,10}", text) and 1 <= int(text) <= most):
        raise SetupError(f"{setting(name)} must be a whole number from 1 to {most}, not {text!r}.")
    return int(text)


def model_options() -> list[click.Parameter]:
    """Keys are variables only, since other users of the machine can read a command line."""
    return [
        option("embedding-model", "NAME", None, "Embed with this model at an endpoint instead of the local one."),
        option("embedding-base-url", "URL", None, "Its endpoint. The key is OTEL_TRAJ_EMBEDDING_API_KEY."),
        option("judge-model", "NAME", None, "Send finished runs to this LLM for a score, a summary and lessons."),
        option("judge-base-url", "URL", None, "Its OpenAI-compatible endpoint. The key is OTEL_TRAJ_JUDGE_API_KEY."),
        option("judge-rubric", "TEXT", None, "What the judge scores by, instead of whether the task was done."),
        option("judge-rubric-file", "FILE", None, "The same, from a file."),
        option("judge-concurrency", "N", 4, "How many calls to the judge run at once, over all workers."),
        option("judge-sample-rate", "SHARE", 1, "The share of runs that is judged, from 0 to 1."),
        option("judge-daily-tokens", "N", None, "No call starts once all workers have used this many in a UTC day."),
        option("judge-max-input-tokens", "N", 24_000, "Longer runs are cut to fit."),
        option("judge-timeout", "DURATION", "2m", "How long the judge may take to answer."),
    ]


def process_options() -> list[click.Parameter]:
    return [
        option("drain-timeout", "DURATION", f"{Settings.drain_s:g}s", "How long stopping may take after SIGTERM."),
        option("log-level", "LEVEL", "warning", "debug, info, warning or error. None logs the text of a run."),
        option("log-format", "FORMAT", "text", "text, or json for one object a line."),
    ]


def drain_s(given: Given) -> float:
    return duration_s(given, "drain_timeout")


def log_as_asked(given: Given) -> None:
    level = _choice(given, "log_level", "debug", "info", "warning", "error")
    form = _choice(given, "log_format", "text", "json")
    start_logging(logging.getLevelNamesMapping()[level.upper()], as_json=form == "json")


def _choice(given: Given, name: str, *choices: str) -> str:
    text: str = given[name]
    if text.lower() not in choices:
        raise SetupError(f"{setting(name)} must be one of {', '.join(choices)}, not {text!r}.")
    return text.lower()


REDACTION: list[click.Parameter] = [
    option("redact", "KINDS", "secrets", "What to remove beside secrets: email, phone, card or all. Or off."),
    option("redact-pattern", "REGEX", None, "Also remove what this RE2 pattern matches."),
    option("redact-patterns-file", "FILE", None, "Also remove what these patterns match, one a line."),
]


def read_redaction(given: Given) -> Redactor:
    return Redactor.parse(given["redact"], given["redact_pattern"], given["redact_patterns_file"])


_Value = TypeVar("_Value")

_UNIT_S = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}

RETENTION: list[click.Parameter] = [
    option(
        "prune-older-than",
        "AGE",
        None,
        "Delete runs that began longer ago than this, such as 90d. "
        "Each --prune rule can name organisations: 90d,acme=7d,lab=off.",
    ),
    option("prune-keep", "COUNT", None, "Delete all but this many of each organisation's newest runs."),
    option("prune-below-score", "SCORE", None, "Delete finished runs that scored less than this."),
    option("prune-interval", "DURATION", "10m", "How often the --prune rules are applied."),
]


def read_retention(given: Given) -> RetentionSettings:
    return RetentionSettings(
        older_than_s=_rule(given, "prune_older_than", parse_age_s),
        keep=_rule(given, "prune_keep", _run_count),
        below_score=_rule(given, "prune_below_score", _score),
        interval_s=duration_s(given, "prune_interval"),
    )


def spelt_out(given: Given) -> str:
    """The rules as options, also those that came from the environment."""
    names = ("prune-older-than", "prune-keep", "prune-below-score")
    return " ".join(f"--{name} {rule}" for name in names if (rule := given[name.replace("-", "_")]))


def parse_age_s(text: str, where: str) -> float:
    """The unit is required: whoever writes 30 hardly means to keep half a minute, and 6m may mean months."""
    age = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)(min|[smMhdw])", text.strip())
    if not age or not float(age[1]):
        raise SetupError(f"{where} must be an age above 0 with its unit, such as 12h, 30d or 8w, not {text!r}.")
    if age[2] not in _UNIT_S:
        days = f"{float(age[1]) * 30:.10g}d"
        raise SetupError(f"{where} cannot tell whether {age[0]} is months or minutes. Write {days} or {age[1]}min.")
    seconds = float(age[1]) * _UNIT_S[age[2]]
    if seconds > 36_500 * 86_400:
        raise SetupError(f"{where} must be at most 36500d, not {text!r}.")
    return seconds


def _rule(given: Given, name: str, parse: Callable[[str, str], _Value]) -> dict[str | None, _Value | None]:
    values: dict[str | None, _Value | None] = {}
    for part in given[name].split(",") if given[name] else ():
        before, is_named, text = (piece.strip() for piece in part.rpartition("="))
        if (organization_id := before if is_named else None) in values or organization_id == "":
            raise SetupError(f"{setting(name)} takes one value, and one NAME=VALUE for each organisation that differs.")
        values[organization_id] = None if text == "off" else parse(text, setting(name))
    return values


def _run_count(text: str, where: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", text) or not int(text):
        raise SetupError(f"{where} must be a whole number above 0, or off, not {text!r}.")
    return int(text)


def _score(text: str, where: str) -> float:
    try:
        score = float(text)
    except ValueError:
        score = math.nan
    if not 0 <= score <= 1:
        raise SetupError(f"{where} must be a number from 0 to 1, or off, not {text!r}.")
    return score
