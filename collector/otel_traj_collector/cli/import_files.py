"""`otel-traj import`: files to the service."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from otel_traj.client.records import RecordSender
from otel_traj.client.spans import SpanSender
from otel_traj.errors import UnavailableError
from otel_traj.formats.sources import Record, Request
from otel_traj.otlp import Batch
from otel_traj_collector.cli.facts import counted
from otel_traj_collector.cli.files import Reading, paths_argument
from otel_traj_collector.cli.options import url_option

_SPANS_A_REQUEST = 256
_RETRY_WAITS_S = (1, 2, 4, 8, 15)


@click.command("import")
@paths_argument
@url_option
def import_files(paths: tuple[Path, ...], url: str | None) -> None:
    """Send spans, trajectories and chat logs to the service.

    PATHS are what `convert` reads: files, folders, Letta Code's store, or - for standard input. Importing twice adds
    nothing. A file or record that cannot be read is named, the rest go in, and the exit status is 1.
    """
    reading = Reading(paths, progress=True)
    traces: set[str] = set()
    late = refused = 0
    with closing(_PatientSender(url)) as sender:
        records = RecordSender(sender.post, reading.report)
        for item in _gathered(reading):
            if isinstance(item, Record):
                records.add(item.place, item.trajectory)
                continue
            receipt = sender.send(item.batch)
            traces.update(span.trace_id for span in item.batch.spans)
            late, refused = late + receipt.late, refused + receipt.refused
            if receipt.refused:
                reading.report(f"{item.place}: the service refused {receipt.refused}. {receipt.reasons[0]}")
        records.flush()
    if reading.record_count:
        click.echo(_summary(records.counts, sender.url))
    if reading.span_count or reading.log_count:
        logs = f" and {counted(reading.log_count, 'log record')}" if reading.log_count else ""
        spans = f"{counted(reading.span_count, 'span')} of {counted(len(traces), 'trace')}"
        click.echo(f"Sent {spans}{logs} to {sender.url}." + (f" It refused {refused:,}." if refused else ""))
    elif not (reading.fault_count or reading.record_count):
        click.echo("These paths hold no spans and no runs, so nothing was sent.", err=True)
    if late:
        click.echo(f"{late:,} of them belong to runs that it stored before its revision window, and changed nothing.")
    if reading.fault_count:
        sys.exit(1)


def _gathered(requests: Iterable[Request | Record]) -> Iterator[Request | Record]:
    """Small requests joined, since each costs the service a commit."""
    places: list[str] = []
    batch = Batch()
    for request in requests:
        if isinstance(request, Record):
            yield request
            continue
        places[1:] = [request.place]
        batch.spans += request.batch.spans
        batch.logs += request.batch.logs
        if len(batch.spans) + len(batch.logs) >= _SPANS_A_REQUEST:
            yield Request(" to ".join(dict.fromkeys(places)), batch)
            places, batch = [], Batch()
    if batch.spans or batch.logs:
        yield Request(" to ".join(dict.fromkeys(places)), batch)


class _PatientSender(SpanSender):
    # A service that has never answered is a wrong address more often than an outage.
    _waits_s: tuple[int, ...] = ()

    def post(self, path: str, body: bytes) -> dict[str, Any]:
        for wait_s in self._waits_s:
            try:
                return super().post(path, body)
            except UnavailableError:
                time.sleep(wait_s)
        answer = super().post(path, body)
        self._waits_s = _RETRY_WAITS_S
        return answer


def _summary(counts: Mapping[str, int], url: str) -> str:
    known = f" It had {counts['known']:,} already." if counts["known"] else ""
    deleted = f" Left out {counts['deleted']:,} that had been deleted." if counts["deleted"] else ""
    return f"Added {counted(counts['added'], 'run')} to {url}.{known}{deleted}"
