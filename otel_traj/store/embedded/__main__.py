"""`python -m otel_traj.store.embedded pg_dump ...`: Postgres's own clients, of the right version and connected."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import click
from psycopg.conninfo import conninfo_to_dict

from otel_traj.errors import Error, SetupError
from otel_traj.store.db.database import default_data_dir
from otel_traj.store.embedded import EmbeddedServer
from otel_traj.store.embedded.launcher import find_installation


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--data-dir", envvar="OTEL_TRAJ_DATA_DIR", show_envvar=True, metavar="FOLDER", help="The data folder.")
@click.argument("program", type=click.Choice(["pg_dump", "pg_restore", "psql"]))
@click.argument("arguments", nargs=-1)
def main(data_dir: str | None, program: str, arguments: tuple[str, ...]) -> None:
    """Run a client on the embedded database, which is started if need be and is not migrated."""
    folder = Path(data_dir).expanduser() if data_dir else default_data_dir()
    with ExitStack() as stack:
        try:
            if program != "pg_restore" and not (folder / "postgres/data").exists():
                raise SetupError(f"There is no database in {folder}: give the service's --data-dir.")
            # No service may work on half a restored database.
            server = stack.enter_context(EmbeddedServer(folder, own=program == "pg_restore"))
        except Error as error:
            raise click.ClickException(str(error)) from error
        # PG* variables are meant for some other server.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        host = str(conninfo_to_dict(server.url())["host"])
        connection = ["--host", host, "--username=postgres", "--dbname=postgres"]
        status = subprocess.call([find_installation() / "bin" / program, *connection, *arguments], env=environment)
    sys.exit(status)


if __name__ == "__main__":
    main()
