"""A service's runs as SQL views and as Parquet files, and the examples of docs/tables.md as they are written."""

import json
import re
from datetime import UTC, datetime

import httpx
import psycopg
import pytest
from psycopg.rows import dict_row

from fixtures.database import new_database
from otel_traj.jsontext import as_text
from otel_traj_collector.settings.service import Settings
from support.cli_in_process import otel_traj
from support.needs import ROOT
from support.parquet import parquet, read
from support.scenes import play_every_kind_of_run
from support.spans import Tracing, assistant, otlp, user
from support.stored_runs import run_data, said, used

PAGE = (ROOT / "docs/tables.md").read_text()
TABLES = ("runs", "turns", "messages", "tool_calls", "feedback")

# Users' queries depend on these. Add to them, and change nothing.
OF_RUN = "trajectory_id organization_id agent_id"
SHARED = {
    "runs": {
        "text": f"{OF_RUN} run_id conversation_id user_id group_id task summary status outcome score_source "
        "system_prompt_hash fork_of",
        "timestamptz": "created_at updated_at",
        "int8": "duration_ns step_count input_tokens output_tokens",
        "float8": "reward outcome_score judge_score rank_score cost_usd",
        "bool": "failed",
        "_text": "tags models tools lessons",
        "jsonb": "attributes metrics",
    },
    "turns": {
        "text": f"{OF_RUN} model request_model error",
        "timestamptz": "run_created_at",
        "int8": "turn duration_ns input_tokens output_tokens",
        "float8": "cost_usd",
        "bool": "failed",
    },
    "tool_calls": {
        "text": f"{OF_RUN} tool error error_pattern",
        "timestamptz": "run_created_at",
        "int8": "turn position duration_ns",
        "bool": "failed",
    },
    "feedback": {
        "text": f"{OF_RUN} name comment response_id conversation_id",
        "timestamptz": "run_created_at created_at",
        "float8": "value",
        "bool": "is_latest",
    },
}
ONLY_IN_FILES = {
    "runs": {"text": "answer stop_reason error data", "int8": "context_messages", "_text": "trace_ids gaps"},
    "turns": {
        "text": "thread agent provider response_id stop_reason fidelity settings",
        "timestamptz": "start_time",
        "int8": "parent_position cache_read_tokens cache_write_tokens reasoning_tokens attempts",
    },
    "messages": {
        "text": f"{OF_RUN} thread role text reasoning other_parts",
        "timestamptz": "run_created_at timestamp",
        "int8": "turn position call_position",
        "bool": "is_tool_output context",
    },
    "tool_calls": {"text": "thread call_id arguments result", "timestamptz": "start_time"},
}
AS_POSTGRES = {
    "string": "text",
    "timestamp[us, tz=UTC]": "timestamptz",
    "int64": "int8",
    "double": "float8",
    "bool": "bool",
    "list<element: string>": "_text",
    "map<string, string ('attributes')>": "jsonb",
    "map<string, double ('metrics')>": "jsonb",
}

FREE_FORM = {"turns": 3, "metadata": {"status": "failed", "input_tokens": "many"}, "more": [None]}
ODD_PARTS = [{"type": "text", "text": "=1+1 \0 \ud800 😀"}, {"type": "media", "modality": "image", "data": "AAAA"}]
ODD = {
    "schema_version": 1,
    "metadata": {"attributes": {"a": {"b": 1}, "list": ["x", 2], "none": None}, "metrics": {"big": 1e308}},
    "turns": [
        {
            "messages": [{"role": "user", "content": ODD_PARTS, "timestamp": "noon"}],
            "input_tokens": 2**70,
            "output_tokens": -1,
            "start_time": "0001-01-01T00:00:00+05:00",
        },
        {"start_time": "2026-01-02T05:04:05.123456789+02:00"},
        {"start_time": "2026-01-02T03:04:05.123456"},
    ],
}


def pinned(pins, table):
    return {name: kind for kind, names in pins.get(table, {}).items() for name in names.split()}


def examples(heading, language):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


@pytest.fixture(scope="module")
def shop(postgres, migrated_template, tmp_path_factory):
    """A service with runs and feedback in the organisations `shop` and `bank`, and an export of the first."""
    from otel_traj_collector.server.service import running

    folder = tmp_path_factory.mktemp("shop")
    with new_database(postgres, migrated_template) as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OTEL_TRAJ_EMBEDDING_MODEL_DIR", str(folder))
        keys = [
            otel_traj("keys", "create", "--org", org, "--database-url", url).stdout.strip() for org in ("bank", "shop")
        ]
        tracing = Tracing()
        play_every_kind_of_run(tracing)
        chat = [
            user("Is parcel 4711 on its way?"),
            assistant("It left on Monday. Shall I track it?"),
            user("yes please"),
        ]
        for history, reply in ((chat[:1], chat[1]), (chat, assistant("It is in Lyon."))):
            with tracing.agent("chat"):
                tracing.chat(history, reply)
        with running(Settings(port=0, database_url=url, processing=False)) as service:
            for key in keys:
                headers = {"Authorization": f"Bearer {key}"}
                with httpx.Client(base_url=service.url, headers=headers, trust_env=False, timeout=60) as api:
                    fill(api, tracing.spans)
            assert service.drain()
            env = {"OTEL_TRAJ_URL": service.url, "OTEL_TRAJ_API_KEY": keys[1]}
            otel_traj("export", "--to=parquet", "-o", folder / "tables", env=env)
            otel_traj("export", "--to=parquet", "-o", folder / "new/empty", "--agent=nobody", env=env)
        patch.undo()
        yield folder, url


def fill(api, spans):
    api.post("/v1/traces", content=otlp(spans), headers={"Content-Type": "application/x-protobuf"}).raise_for_status()
    for agent, data in (("free", FREE_FORM), ("odd", ODD)):
        body = json.dumps({"agent_id": agent, "data": data})
        api.post("/v1/trajectories/", content=body, headers={"Content-Type": "application/json"}).raise_for_status()
    for prompt, plan, found, thumbs in [
        ("Be curt.", "pro", "Error: no parcel 7", [1, 0, None]),
        ("Be curt.", "pro", "shipped", [1]),
        ("Be kind.", "free", "shipped", [0, 1]),
        ("Be kind.", "free", "shipped", []),
    ]:
        data = run_data("Where?", used("track", {}, found), attributes={"plan": plan}, metrics={"words": 3})
        data["turns"][0] |= {"model": "gpt-4o", "input_tokens": 100, "output_tokens": 10}
        data["turns"][0]["messages"].insert(0, said("system", prompt))
        posted = api.post("/v1/trajectories/", json={"agent_id": "bot", "data": data}).raise_for_status().json()
        for value in thumbs:
            given = {"trajectory_id": posted["id"], "name": "thumbs", "value": value, "comment": "wrong parcel"}
            api.post("/v1/feedback", json=given).raise_for_status()


@pytest.fixture(scope="module")
def reader(shop):
    """Connected as the documented role."""
    _, url = shop
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(examples("SQL views", "sql")[1])
    with psycopg.connect(url, user="shop_reader", autocommit=True, row_factory=dict_row) as connection:
        yield connection


@pytest.mark.parametrize("table", TABLES)
def test_columns_are_stable_and_documented_and_the_same_for_no_runs(shop, table):
    folder, url = shop
    full, empty = parquet(folder / "tables", table), parquet(folder / "new/empty", table)
    assert (full.metadata.num_rows > 0, empty.metadata.num_rows, empty.schema_arrow) == (True, 0, full.schema_arrow)
    shared, own = pinned(SHARED, table), pinned(ONLY_IN_FILES, table)
    assert {column.name: AS_POSTGRES[str(column.type)] for column in full.schema_arrow} == shared | own
    with psycopg.connect(url) as connection:
        query = "SELECT column_name, udt_name FROM information_schema.columns WHERE table_name = %s"
        assert dict(connection.execute(query, [f"v_{table}"]).fetchall()) == shared
    [cells] = re.findall(rf"^\| `{table}` \|.*?\|(.*)\|(.*)\|$", PAGE, re.MULTILINE)
    everywhere = {*OF_RUN.split(), "run_created_at"}
    assert [set(re.findall(r"`(\w+)`", cell)) for cell in cells] == [set(shared) - everywhere, set(own) - everywhere]


@pytest.mark.parametrize("table", SHARED)
def test_the_role_sees_in_a_view_what_its_organisation_exports(shop, reader, table):
    def in_order(rows):
        keys = [name for name in ("trajectory_id", "position", "turn", "created_at") if name in rows[0]]
        for row in rows:
            # As `->>` gives them. A number in jsonb is a decimal.
            row |= {"attributes": {key: as_text(value) for key, value in row.get("attributes", {}).items()}}
            row |= {"metrics": {key: float(value) for key, value in row.get("metrics", {}).items()}}
        return sorted(rows, key=lambda row: [row[name] for name in keys])

    exported = [{name: row[name] for name in pinned(SHARED, table)} for row in read(shop[0] / "tables", table)]
    assert in_order(reader.execute(f"SELECT * FROM shop.{table}").fetchall()) == in_order(exported)
    assert {row["organization_id"] for row in exported} == {"shop"}


@pytest.mark.parametrize("relation", ["v_runs", "trajectories", "api_keys"])
def test_the_role_reads_nothing_else(reader, relation):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        reader.execute(f"SELECT * FROM otel_traj.{relation}")


def test_the_role_cannot_write(reader):
    grants = "SELECT table_name, privilege_type FROM information_schema.table_privileges WHERE grantee = current_user"
    assert sorted(tuple(row.values()) for row in reader.execute(grants)) == [
        (name, "SELECT") for name in sorted(SHARED)
    ]


def test_the_sql_example(shop):
    with psycopg.connect(shop[1]) as connection:
        assert connection.execute(examples("SQL views", "sql")[0]).fetchall() == [("track", "Error: no parcel #", 2)]


def test_the_grafana_example_with_its_macros_expanded(shop, reader):
    [query] = examples("Grafana", "sql")
    query = re.sub(r"\$__timeGroupAlias\((\w+), '1h'\)", r'floor(extract(epoch from \1)/3600)*3600 AS "time"', query)
    query = re.sub(r"\$__timeFilter\((\w+)\)", r"\1 BETWEEN '2000-01-01T00:00:00Z' AND '2100-01-01T00:00:00Z'", query)
    hours = {}
    for agent, at, failed in read(shop[0] / "tables", "runs", "agent_id", "created_at", "failed"):
        hours.setdefault((at.timestamp() // 3600 * 3600, agent), []).append(failed)
    shares = {(row["time"], row["metric"]): float(row["failed"]) for row in reader.execute(query)}
    assert shares == pytest.approx({key: sum(failed) / len(failed) for key, failed in hours.items()})
    assert any(shares.values())


def run_example(heading, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder))
    exec(*examples(heading, "python"), names := {})
    return names


def test_the_duckdb_example(shop, monkeypatch):
    rows = run_example("DuckDB", shop[0], monkeypatch)["by_prompt"].fetchall()
    assert [(runs, rated, up) for _, runs, rated, up in rows if rated] == [(2, 2, 0.5), (2, 1, 1.0)]


def test_the_pandas_example(shop, monkeypatch):
    by_plan = run_example("pandas", shop[0], monkeypatch)["by_plan"]
    assert [list(by_plan.loc[plan, "track"]) for plan in ("pro", "free")] == [[2, 0.5], [2, 0]]


def test_a_sub_agent_and_a_result_join_to_their_call(shop):
    [(lead,)] = [row[:1] for row in read(shop[0] / "tables", "runs", "trajectory_id", "agent_id") if row[1] == "lead"]

    def of_lead(table, *columns):
        return [row[1:] for row in read(shop[0] / "tables", table, "trajectory_id", *columns) if row[0] == lead]

    assert of_lead("tool_calls", "position", "turn", "tool", "arguments", "result") == [
        (0, 0, "research", '{"topic": "orders"}', "It has shipped."),
        (2, 1, "lookup", '{"order": 7}', "shipped"),
    ]
    assert of_lead("turns", "thread", "parent_position") == [("main", None), ("sub-1", 0), ("sub-1", 0), ("main", None)]
    messages = of_lead("messages", "call_position", "text")
    assert [row for row in messages if row[0] is not None] == [(0, "It has shipped."), (2, "shipped")]
    assert messages[0] == (None, "Plan \0 my day")


def test_runs_that_the_service_linked_share_a_conversation(shop):
    rows = read(shop[0] / "tables", "runs", "agent_id", "conversation_id")
    first, second = (conversation for agent, conversation in rows if agent == "chat")
    assert first == second is not None


def test_odd_values_and_free_form_data_are_written(shop):
    def of(agent, table, *columns):
        return [row[1:] for row in read(shop[0] / "tables", table, "agent_id", *columns) if row[0] == agent]

    moment = datetime(2026, 1, 2, 3, 4, 5, 123456, UTC)
    assert of("odd", "turns", "start_time") == [(None,), (moment,), (moment,)]
    assert set(of("odd", "turns", "input_tokens", "output_tokens")) == {(None, None)}
    [(text, parts, timestamp)] = of("odd", "messages", "text", "other_parts", "timestamp")
    assert (text, timestamp) == ("=1+1 \0 \ufffd 😀", None)
    assert [(part["modality"], "data" in part) for part in json.loads(parts)] == [("image", False)]
    assert of("odd", "runs", "attributes", "metrics") == [({"a.b": "1", "list": '["x", "2"]'}, {"big": 1e308})]
    [(data, failed, tokens)] = of("free", "runs", "data", "failed", "input_tokens")
    assert (json.loads(data), failed, tokens) == (FREE_FORM, True, None)
