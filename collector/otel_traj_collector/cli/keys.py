"""`otel-traj keys`: API keys, managed in the database itself so that no key is needed to make the first."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otel_traj.document import DEFAULT_ORGANIZATION
from otel_traj.errors import InvalidInputError, SetupError
from otel_traj_collector.display import local_time
from otel_traj_collector.settings.access import SCOPES
from otel_traj_collector.settings.options import DATABASE, describe_database, require_server
from otel_traj_collector.terminal import dim, note, one_line, table, write, write_json

if TYPE_CHECKING:
    from otel_traj.store.keys import Key, Keys


@click.group()
def keys() -> None:
    """Create, list and revoke API keys.

    These commands work on the database, whether or not the service runs. Give them its --data-dir or --database-url.
    """


@keys.command(params=[*DATABASE])
@click.option("--org", required=True, metavar="NAME", help="Its organisation. `default` has what came before keys.")
@click.option(
    "--scope", multiple=True, metavar="SCOPE", help="ingest, read or write. Repeat it, or use commas.  [default: all]"
)
@click.option("--name", metavar="TEXT", help="What the key is for.")
def create(org: str, scope: tuple[str, ...], name: str | None, data_dir: Path | None, database_url: str | None) -> None:
    """Print a new key, which cannot be shown again.

    From the first key on, the service asks every caller for one.
    """
    wanted = {each.strip() for listed in scope for each in listed.split(",")} or set(SCOPES)
    if unknown := wanted.difference(SCOPES):
        raise InvalidInputError(f"There is no scope {min(unknown)!r}. Give --scope ingest, read or write.")
    require_server()
    is_new = _missing_database(data_dir, database_url) is not None
    with _stored_keys(data_dir, database_url, may_be_new=True) as stored:
        is_first = not stored.look_up(None).any_key
        secret, key = stored.create(org, [each for each in SCOPES if each in wanted], name)
        click.echo(secret)
    note(f"Created {key.id} for the organisation {org}, with {', '.join(key.scopes)}. It cannot be shown again.")
    # In the wrong database a key closes nothing, and whoever made it would believe the service safe.
    where = describe_database(database_url, data_dir)
    if is_new:
        note(f"It is in a new database, {where}. A service with another --data-dir or --database-url is not affected.")
    else:
        note(f"It is in {where}.")
    if is_first:
        earlier = "" if org == DEFAULT_ORGANIZATION or is_new else " Runs stored until now need a key of --org default."
        note(f"From now on every caller of that service needs a key: put it in OTEL_TRAJ_API_KEY.{earlier}")


@keys.command("list", params=[*DATABASE])
@click.option("--org", metavar="NAME", help="Only this organisation's keys.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON array.")
def list_keys(org: str | None, as_json: bool, data_dir: Path | None, database_url: str | None) -> None:
    """List the keys, revoked ones too."""
    with _stored_keys(data_dir, database_url) as stored:
        found = [key for key in stored.all() if org in (None, key.organization_id)]
    if as_json:
        write_json(found)
    elif found:
        write(_table(found))
    else:
        note(f"There are no keys. Create one with `otel-traj keys create --org {one_line(org or 'default')}`.")


@keys.command(params=[*DATABASE])
@click.argument("key", metavar="ID_OR_KEY")
def revoke(key: str, data_dir: Path | None, database_url: str | None) -> None:
    """Refuse a key from the next request on.

    The organisation keeps its trajectories. Revoking the last key does not open the service again.
    """
    with _stored_keys(data_dir, database_url) as stored:
        revoked = stored.revoke(key.strip())
        any_left = any(each.revoked_at is None for each in stored.all())
    note(f"Revoked {revoked.id} of the organisation {revoked.organization_id}.")
    if not any_left:
        note("No valid key is left, and the service stays closed. Create one with `otel-traj keys create`.")


@contextmanager
def _stored_keys(data_dir: Path | None, database_url: str | None, *, may_be_new: bool = False) -> Iterator["Keys"]:
    require_server()
    from otel_traj.store.db.database import open_database
    from otel_traj.store.keys import Keys

    if not may_be_new and (folder := _missing_database(data_dir, database_url)):
        raise SetupError(f"There is no database in {folder}. Give the service's --data-dir or --database-url.")
    with open_database(database_url or None, data_dir) as database:
        yield Keys(database)


def _missing_database(data_dir: Path | None, database_url: str | None) -> Path | None:
    """The folder in which opening the database would first make one."""
    from otel_traj.store.db.database import default_data_dir

    folder = data_dir or default_data_dir()
    try:
        return None if database_url or (folder / "postgres").exists() else folder
    except OSError:  # Such as another user's folder, which opening it explains.
        return None


def _table(found: list["Key"]) -> list[str]:
    rows = [["ID", "ORGANISATION", "SCOPES", "ENDS IN", "CREATED", "REVOKED", "NAME"]]
    for key in found:
        times = [local_time(at.isoformat()) if at else "-" for at in (key.created_at, key.revoked_at)]
        rows.append([key.id, key.organization_id, ",".join(key.scopes), key.ends_with, *times, key.name or "-"])
    heading, *lines = table(rows)
    return [dim(heading), *lines]
