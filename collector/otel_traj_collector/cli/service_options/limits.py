"""How much the service takes on."""

import re

import click

from otel_traj.errors import SetupError
from otel_traj.store.limits import MIB, Limits
from otel_traj_collector.cli.service_options.kinds import Given, duration_s, option, setting

# A compacted trace is one value in Postgres, which holds 1 GB at most.
_MOST_TRACE_MIB = 512
_DEFAULT = Limits()

OPTIONS: list[click.Parameter] = [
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


def read(given: Given) -> Limits:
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
