"""`otel-traj worker`: processing without the service."""

import logging
import time

import click

from otel_traj_collector.cli.extras import require_server
from otel_traj_collector.cli.serve import StopRequest, whereabouts
from otel_traj_collector.cli.service_options.database import data_folder, database_options
from otel_traj_collector.cli.service_options.models import model_options
from otel_traj_collector.settings import Settings


@click.command(params=[*database_options(), *model_options()])
def worker(data_dir: str | None, database_url: str | None, **models: str | None) -> None:
    """Summarise, judge and embed stored trajectories, until stopped.

    Any number of workers can share a database. Give them all the same models as the service.
    """
    require_server()
    from otel_traj.processing import Processor
    from otel_traj.processing.embedder import configured_embedder
    from otel_traj.processing.judging.settings import JudgeSettings
    from otel_traj.store.database import open_database

    judge = JudgeSettings.read(models)
    embedder = configured_embedder(models["embedding_model"], models["embedding_base_url"])
    settings = Settings(data_dir=data_folder(data_dir), database_url=database_url or None)
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s", force=True)
    stop = StopRequest()
    with open_database(settings.database_url, settings.data_dir) as database:
        processor = Processor(database, embedder=embedder, judge=judge)
        try:
            processor.start()
            click.echo(f"otel-traj is processing the trajectories in {whereabouts(settings)}")
            if judge.model:
                click.echo(f"Runs are judged by {judge.model}")
            while not stop.is_made:
                time.sleep(0.1)
        finally:
            processor.stop()
