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


def whereabouts(database_url: str | None, data_dir: Path | None) -> str:
    """For people to read, so without the password."""
    from psycopg.conninfo import conninfo_to_dict

    from otel_traj.store.database import default_data_dir

    if not database_url:
        return f"{data_dir or default_data_dir()} (embedded PostgreSQL)"
    parts = conninfo_to_dict(database_url)
    return f"PostgreSQL ({' '.join(f'{key}={parts[key]}' for key in ('host', 'port', 'dbname') if key in parts)})"
