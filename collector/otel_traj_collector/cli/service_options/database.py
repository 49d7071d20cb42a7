"""Where the data is."""

from pathlib import Path

import click

from otel_traj_collector.cli.service_options.kinds import option


def database_options() -> list[click.Parameter]:
    return [
        option("data-dir", "FOLDER", None, "Where the embedded PostgreSQL keeps its data."),
        option("database-url", "URL", None, "Use this PostgreSQL with pgvector instead of the embedded one."),
    ]


def data_folder(text: str | None) -> Path | None:
    return Path(text).expanduser().absolute() if text else None
