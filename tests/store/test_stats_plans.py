import psycopg
import pytest

from otel_traj.store.stats import compute_stats, scan
from support.stored_runs import EVERYTHING, rows, store


def fill(database, agents):
    store(database, "Help", agent_id="0")
    rows(
        database,
        f"""INSERT INTO otel_traj.trajectories (organization_id, id, agent_id, created_at, packed_data,
            model_calls, tool_calls)
        SELECT organization_id, n, n % {agents}, created_at, packed_data, model_calls, tool_calls
        FROM otel_traj.trajectories, generate_series(1, 999) n;
        ANALYZE otel_traj.trajectories""",
    )


@pytest.mark.parametrize(("agents", "in_stretches"), [(5, True), (500, False)])
def test_only_few_agents_are_read_in_stretches(database, monkeypatch, agents, in_stretches):
    fill(database, agents)
    queries, stream = [], psycopg.Cursor.stream

    def noted(cursor, query, *arguments, **options):
        queries.append(query)
        return stream(cursor, query, *arguments, **options)

    monkeypatch.setattr(psycopg.Cursor, "stream", noted)
    assert compute_stats(database, EVERYTHING).count == 1000
    assert ["ctid" in query for query in queries] == [in_stretches]


def test_an_error_amid_the_rows_leaves_the_connection_usable(database, monkeypatch):
    fill(database, 500)
    with monkeypatch.context() as patch:
        patch.setattr(scan._Records, "add", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            compute_stats(database, EVERYTHING)
    assert compute_stats(database, EVERYTHING).count == 1000
