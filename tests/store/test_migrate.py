import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from otel_traj.errors import SetupError
from otel_traj.store.db.database import open_database
from otel_traj.store.db.migrate import Migration, bundled_migrations, migrate

VERSIONS = [migration.version for migration in bundled_migrations()]


@pytest.fixture
def database_url(empty_database_url):
    return empty_database_url


@pytest.fixture
def admin(database_url):
    with psycopg.connect(database_url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def user(admin):
    name = f"user_{uuid.uuid4().hex}"
    admin.execute(f"CREATE ROLE {name} LOGIN")
    return name


def applied(admin):
    return [version for (version,) in admin.execute("SELECT version FROM otel_traj.migrations ORDER BY 1")]


def with_one_more(script):
    return [*bundled_migrations(), Migration(VERSIONS[-1] + 1, "next.sql", script)]


def refusal(url):
    with pytest.raises(SetupError) as raised:
        open_database(url)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_migrations_are_numbered_without_gaps_or_repeats():
    assert list(range(1, len(VERSIONS) + 1)) == VERSIONS


def test_racing_starts_apply_each_migration_once(database_url, admin):
    admin.execute(f"ALTER DATABASE {admin.info.dbname} SET default_transaction_isolation = serializable")
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: open_database(database_url).close(), range(6)))
    assert applied(admin) == VERSIONS


def test_an_older_database_is_upgraded_with_its_rows(database_url, admin):
    migrate(admin, bundled_migrations()[:1])
    admin.execute("INSERT INTO otel_traj.ledger (organization_id, id) VALUES ('default', 'kept')")
    open_database(database_url).close()
    assert applied(admin) == VERSIONS
    assert admin.execute("SELECT id FROM otel_traj.ledger").fetchall() == [("kept",)]


def test_a_failing_migration_leaves_nothing(admin):
    with pytest.raises(psycopg.errors.DivisionByZero):
        migrate(admin, with_one_more("SELECT 1 / 0"))
    assert admin.execute("SELECT to_regnamespace('otel_traj')").fetchone() == (None,)


def test_a_newer_schema_is_refused(database_url, admin):
    migrate(admin, with_one_more("SELECT 7 % 2"))
    assert "from a newer otel-traj" in refusal(database_url)


def test_only_an_up_to_date_database_opens_read_only(database_url, admin):
    read_only = database_url + "&options=-cdefault_transaction_read_only%3Don"
    assert "read-only" in refusal(read_only)
    migrate(admin)
    open_database(read_only).close()


def test_works_with_only_a_schema_of_its_own_and_pgvector_elsewhere(database_url, admin, user):
    admin.execute('CREATE SCHEMA "Odd ""Name"; CREATE EXTENSION vector SCHEMA "Odd ""Name"')
    admin.execute(f'GRANT USAGE ON SCHEMA "Odd ""Name" TO {user}; ALTER ROLE {user} SET search_path = nowhere')
    admin.execute(f"CREATE SCHEMA otel_traj; GRANT ALL ON SCHEMA otel_traj TO {user}")
    with open_database(f"{database_url}&user={user}") as database, database.autocommit() as connection:
        assert database.vector_schema == 'Odd "Name'
        migrate(connection, with_one_more("CREATE TABLE otel_traj.points AS SELECT '[1,2]'::@vector@.halfvec AS p"))
        assert connection.execute("SELECT p::text FROM otel_traj.points").fetchall() == [("[1,2]",)]


def test_pgvector_goes_into_an_extensions_schema_if_there_is_one(admin):
    admin.execute("CREATE SCHEMA extensions")
    assert migrate(admin) == "extensions"


def test_following_each_refusals_advice_ends_in_a_working_database(database_url, admin, user):
    url = f"{database_url}&user={user}"
    for advice, rest in [
        (f'CREATE SCHEMA IF NOT EXISTS otel_traj; GRANT ALL ON SCHEMA otel_traj TO "{user}"', ""),
        ("CREATE EXTENSION vector", "; REVOKE ALL ON SCHEMA public FROM PUBLIC"),
        (f'GRANT USAGE ON SCHEMA "public" TO "{user}"', ""),
    ]:
        assert advice in refusal(url)
        admin.execute(advice + rest)
    open_database(url).close()
    assert applied(admin) == VERSIONS


def test_another_users_tables_are_explained(database, database_url, user):
    assert "the user that owns its tables" in refusal(f"{database_url}&user={user}")


def test_a_foreign_table_in_our_schema_is_explained(database_url, admin):
    admin.execute("CREATE SCHEMA otel_traj; CREATE TABLE otel_traj.ledger ()")
    assert '"ledger" already exists' in refusal(database_url)


def test_an_old_pgvector_is_refused(database_url, admin):
    admin.execute("CREATE EXTENSION vector; UPDATE pg_extension SET extversion = '0.7.4' WHERE extname = 'vector'")
    assert "pgvector 0.7.4: install 0.8" in refusal(database_url)
    admin.execute("UPDATE pg_extension SET extversion = '0.10.0' WHERE extname = 'vector'")
    open_database(database_url).close()


def test_a_server_without_pgvector_is_refused(database_url):
    assert "has no pgvector" in refusal(database_url + "&options=-cextension_control_path%3D/nonexistent")


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_another_encoding_is_refused(postgres, admin, encoding):
    name = f"{admin.info.dbname}_other"
    admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE_PROVIDER libc LOCALE 'C'")
    assert f"encoding is {encoding}" in refusal(postgres.url(name))
