"""`otel-traj worker`: processing without the service."""

from contextlib import ExitStack
from typing import Any

import click

from otel_traj_collector.cli.extras import require_server
from otel_traj_collector.cli.service_options.database import data_folder, database_options, whereabouts
from otel_traj_collector.cli.service_options.kinds import option
from otel_traj_collector.cli.service_options.models import model_options
from otel_traj_collector.cli.service_options.process import drain_s, log_as_asked, process_options
from otel_traj_collector.settings import Settings, parse_port
from otel_traj_collector.stopping import StopRequest

_OPTIONS = [
    *database_options(),
    *model_options(),
    option("metrics-port", "PORT", None, "Answer /healthz, /readyz and /metrics on this port. 0 takes a free one."),
    option("metrics-host", "ADDRESS", Settings.host, "The address for that port."),
    *process_options(),
]


@click.command(params=_OPTIONS)
def worker(**given: Any) -> None:
    """Summarise, judge and embed stored trajectories, until stopped.

    Any number of workers can share a database. Give them all the same models as the service.
    """
    require_server()
    from otel_traj.processing import Processor
    from otel_traj.processing.embedder import configured_embedder
    from otel_traj.processing.judging.settings import JudgeSettings
    from otel_traj.store.database import open_database

    judge = JudgeSettings.read(given)
    embedder = configured_embedder(given["embedding_model"], given["embedding_base_url"])
    settings = Settings(
        host=given["metrics_host"] or Settings.host,
        port=parse_port(given["metrics_port"] or "0", "--metrics-port (OTEL_TRAJ_METRICS_PORT)"),
        data_dir=data_folder(given["data_dir"]),
        database_url=given["database_url"] or None,
        drain_s=drain_s(given),
    )
    log_as_asked(given)
    with StopRequest(settings.drain_s) as stop, ExitStack() as stack:
        database = stack.enter_context(open_database(settings.database_url, settings.data_dir))
        processor = Processor(database, embedder=embedder, judge=judge)
        url = None
        if given["metrics_port"]:
            from otel_traj_collector.monitoring.probes import serving_probes

            url = stack.enter_context(serving_probes(settings, database, processor))
        stack.callback(processor.stop)
        processor.start()
        where = whereabouts(settings.database_url, settings.data_dir)
        click.echo(f"otel-traj is processing the trajectories in {where}")
        if judge.model:
            click.echo(f"Runs are judged by {judge.model}")
        if url:
            click.echo(f"Metrics are at {url}/metrics")
        stop.wait()
