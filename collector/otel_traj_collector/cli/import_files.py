"""`otel-traj import`: files to the service."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import click

from otel_traj.client.spans import Receipt, SpanSender
from otel_traj.errors import UnavailableError
from otel_traj.formats.sources import Request
from otel_traj.otlp import Batch
from otel_traj_collector.cli.files import Reading, paths_argument
from otel_traj_collector.cli.options import url_option

_SPANS_A_REQUEST = 256
_RETRY_WAITS_S = (1, 2, 4, 8, 15)


@click.command("import")
@paths_argument
@url_option
def import_files(paths: tuple[Path, ...], url: str | None) -> None:
    """Send OTLP and Letta Code files to the service.

    PATHS are what `convert` reads: files, folders, Letta Code's store, or - for standard input. Importing twice adds
    nothing. A file or line that cannot be read is named, the rest go in, and the exit status is 1.
    """
    reading = Reading(paths)
    traces: set[str] = set()
    late = refused = 0
    with closing(SpanSender(url)) as sender:
        for number, (place, batch) in enumerate(_gathered(reading)):
            # A service that has never answered is a wrong address more often than an outage.
            receipt = _send(sender, batch, _RETRY_WAITS_S if number else ())
            traces.update(span.trace_id for span in batch.spans)
            late, refused = late + receipt.late, refused + receipt.refused
            if receipt.refused:
                reading.report(f"{place}: the service refused {receipt.refused}. {receipt.reasons[0]}")
    if reading.span_count or reading.log_count:
        logs = f" and {_counted(reading.log_count, 'log record')}" if reading.log_count else ""
        spans = f"{_counted(reading.span_count, 'span')} of {_counted(len(traces), 'trace')}"
        click.echo(f"Sent {spans}{logs} to {sender.url}." + (f" It refused {refused:,}." if refused else ""))
    elif not reading.fault_count:
        click.echo("These paths hold no spans, so nothing was sent.", err=True)
    if late:
        click.echo(f"{late:,} of them belong to runs that it stored before its revision window, and changed nothing.")
    if reading.fault_count:
        sys.exit(1)


def _gathered(requests: Iterable[Request]) -> Iterator[Request]:
    """Small requests joined, since each costs the service a commit."""
    places: list[str] = []
    batch = Batch()
    for request in requests:
        places[1:] = [request.place]
        batch.spans += request.batch.spans
        batch.logs += request.batch.logs
        if len(batch.spans) + len(batch.logs) >= _SPANS_A_REQUEST:
            yield Request(" to ".join(dict.fromkeys(places)), batch)
            places, batch = [], Batch()
    if batch.spans or batch.logs:
        yield Request(" to ".join(dict.fromkeys(places)), batch)


def _send(sender: SpanSender, batch: Batch, waits_s: Iterable[float]) -> Receipt:
    for wait_s in waits_s:
        try:
            return sender.send(batch)
        except UnavailableError:
            time.sleep(wait_s)
    return sender.send(batch)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
