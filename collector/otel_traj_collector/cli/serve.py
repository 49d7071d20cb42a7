"""`serve` and `worker`: the service, or its background jobs alone, in the foreground."""

import gc
import logging
import signal
import sys
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from otel_traj.errors import Error, UnavailableError
from otel_traj_collector.monitoring.logs import start_logging
from otel_traj_collector.server.stopping import POLL_S, StopRequest
from otel_traj_collector.settings import options
from otel_traj_collector.settings.options import Given, describe_database, require_server, service_settings
from otel_traj_collector.settings.service import Settings

if TYPE_CHECKING:
    from otel_traj_collector.server.service import Service

# For the supervisor to end frozen children, and stop the embedded database after them.
_SUPERVISOR_EXTRA_S = 3


@click.command(params=[*options.SERVE])
def serve(**given: Any) -> None:
    """Receive spans, store trajectories and serve the REST API."""
    require_server()
    # Imports make many objects and no garbage, so collecting among them only costs time, then and later.
    gc.disable()
    settings = service_settings(given)
    _start_logging(given)
    if settings.workers == 1:
        _serve_alone(settings, given)
    else:
        _supervise(settings, given)


@click.command(params=[*options.WORKER])
def worker(**given: Any) -> None:
    """Summarise, judge and embed stored trajectories, until stopped.

    Any number of workers can share a database. Give them all the same models as the service.
    """
    require_server()
    from otel_traj.background import Processor
    from otel_traj.judge.settings import JudgeSettings
    from otel_traj.search.embedder import configured_embedder
    from otel_traj.store.db.database import open_database

    judge = JudgeSettings.read(given)
    embedder = configured_embedder(given["embedding_model"], given["embedding_base_url"])
    settings = Settings(
        host=given["metrics_host"] or Settings.host,
        port=given["metrics_port"] or 0,
        data_dir=given["data_dir"],
        database_url=given["database_url"] or None,
        drain_s=given["drain_timeout"],
    )
    _start_logging(given)
    with StopRequest(settings.drain_s) as stop, ExitStack() as stack:
        database = stack.enter_context(open_database(settings.database_url, settings.data_dir))
        processor = Processor(database, embedder=embedder, judge=judge)
        url = None
        if given["metrics_port"] is not None:
            from otel_traj_collector.server.probes import serving_probes

            url = stack.enter_context(serving_probes(settings, database, processor))
        stack.callback(processor.stop)
        processor.start()
        where = describe_database(settings.database_url, settings.data_dir)
        click.echo(f"otel-traj is processing the trajectories in {where}")
        if judge.model:
            click.echo(f"Runs are judged by {judge.model}")
        if url:
            click.echo(f"Metrics are at {url}/metrics")
        stop.wait()


def serve_as_child() -> None:
    """The program of each process of --workers. Its errors are the supervisor's to print."""
    gc.disable()
    # Ctrl-C reaches the whole process group, and the supervisor passes it on as SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    from otel_traj_collector.server.child import Link, Started
    from otel_traj_collector.server.service import running

    _collect_garbage_again()
    link = Link(*map(int, sys.argv[1:]))
    _start_logging(link.options)
    try:
        settings = service_settings(link.options)
        with StopRequest(settings.drain_s, on_ctrl_c=False) as stop:
            link.follow(on_orphaned=stop.make)
            with running(settings, link=link, assemble_last=True) as service:
                link.tell(Started(is_exposed=_is_exposed(service)))
                stop.wait(lambda: _check(service))
    except Error as error:
        link.tell(Started(error=str(error)))
        sys.exit(1)


def _serve_alone(settings: Settings, given: Given) -> None:
    from otel_traj_collector.server.service import running

    _collect_garbage_again()
    with StopRequest(settings.drain_s) as stop, running(settings, assemble_last=True) as service:
        _announce(settings, given, service.url, is_exposed=_is_exposed(service))
        stop.wait(lambda: _check(service))


def _supervise(settings: Settings, given: Given) -> None:
    from otel_traj_collector.server.supervisor import supervising

    _collect_garbage_again()
    with StopRequest(settings.drain_s + _SUPERVISOR_EXTRA_S) as stop, supervising(settings, given) as supervisor:
        while not stop.is_made and not supervisor.has_started():
            time.sleep(POLL_S)
        if not stop.is_made:
            _announce(settings, given, supervisor.url, is_exposed=supervisor.is_exposed)
        stop.wait(supervisor.replace_ended)


def _start_logging(given: Given) -> None:
    start_logging(logging.getLevelNamesMapping()[given["log_level"].upper()], as_json=given["log_format"] == "json")


def _collect_garbage_again() -> None:
    gc.freeze()
    # A request's objects are freed with it. By default they would be searched for cycles dozens of times before that.
    gc.set_threshold(50_000)
    gc.enable()


def _is_exposed(service: "Service") -> bool:
    return not service.is_private and service.backend.gate.is_open()


def _check(service: "Service") -> None:
    if not service.is_serving:
        raise UnavailableError("The HTTP server stopped by itself. The log above says why.")


def _announce(settings: Settings, given: Given, url: str, *, is_exposed: bool) -> None:
    click.echo(f"otel-traj is listening on {url}")
    click.echo(f"Data is in {describe_database(settings.database_url, settings.data_dir)}")
    click.echo(f"Read runs in a browser at {url}/")
    if settings.grpc_port:
        click.echo(f"OTLP/gRPC is on port {settings.grpc_port}")
    if settings.workers > 1:
        click.echo(f"Requests are served by {settings.workers} processes")
    if settings.judge and settings.judge.model:
        click.echo(f"Runs are judged by {settings.judge.model}")
    if rules := options.prune_rules(given):
        click.echo(f"Runs are deleted by {rules}")
    if is_exposed:
        click.echo(f"Warning: anyone who can reach {settings.host} can read and change trajectories.", err=True)
