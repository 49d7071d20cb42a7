"""Pruning and erasure through the service, its clients and the command."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import click
import httpx
import pytest

from otel_traj import AsyncClient, Client, InvalidInputError
from otel_traj.errors import SetupError
from otel_traj.store.erasure import deletion
from otel_traj_collector import operations
from otel_traj_collector.server.retention import pruning
from otel_traj_collector.settings import options
from otel_traj_collector.settings.service import RetentionSettings
from support.cli_in_process import error_line, otel_traj
from support.spans import otlp
from support.tables import tables_holding
from support.waiting import wait_for

# Name, age in days, score and status, oldest first.
RUNS = [
    ("old", 40, 0.9, "completed"),
    ("unscored", 4, None, "completed"),
    ("good", 3, 0.5, "completed"),
    ("bad", 2, 0.1, "completed"),
    ("going", 1, 0.1, "running"),
]


@pytest.fixture
def client(service):
    with Client(service.url) as client:
        for name, days, score, status in RUNS:
            record = client.create(name, {"metadata": {"status": status}})
            client.update(record["id"], outcome_score=score)
            with service.backend.database.autocommit() as connection:
                began = datetime.now(UTC) - timedelta(days=days)
                connection.execute(
                    "UPDATE otel_traj.trajectories SET created_at = %s WHERE agent_id = %s", (began, name)
                )
        yield client


@pytest.fixture
def one_at_a_time(monkeypatch):
    monkeypatch.setattr(deletion, "BATCH", 1)
    monkeypatch.setattr(operations, "_WORK_S", 0)


def names(client):
    return {record["agent_id"] for record in client.list()}


@pytest.mark.parametrize(
    ("rules", "gone"),
    [
        ({"older_than": timedelta(days=30)}, {"old"}),
        ({"below_score": 0.5}, {"bad"}),
        ({"keep": 2}, {"old", "unscored", "good"}),
        ({"keep": 2, "below_score": 0.5, "older_than": timedelta(days=30)}, {"old", "unscored", "bad"}),
        ({"keep": 1, "min_score": 0.5}, {"old"}),
    ],
)
def test_a_run_goes_if_it_breaks_any_rule(client, one_at_a_time, rules, gone):
    everything = names(client)
    assert client.prune(**rules, dry_run=True) == {"pruned": len(gone), "dry_run": True}
    assert names(client) == everything
    assert client.prune(**rules) == {"pruned": len(gone), "dry_run": False}
    assert names(client) == everything - gone


def test_the_command_needs_a_rule_and_keeps_erasure_apart_from_filters(client):
    url = "--url", client.url
    assert "Give a rule" in error_line("prune", "--user-id", "ann", *url)
    assert "without rules or filters" in error_line("prune", "--erase-user", "ann", "--keep", 1, *url)
    everything, newest = names(client), client.list()[0]["id"]
    assert "no dry run" in error_line("prune", "--erase-id", newest, "--dry-run", *url)
    assert httpx.post(f"{client.url}/v1/trajectories/erase", json={"ids": [newest], "dry_run": True}).status_code == 422
    assert names(client) == everything
    assert "with its unit" in error_line("prune", "--older-than", 30, *url)
    for refused in (client.prune, client.erase, lambda: client.erase(user_id="a", conversation_id="b")):
        with pytest.raises(InvalidInputError):
            refused()
    assert otel_traj("prune", "--keep", 1, "--dry-run", *url).stdout == "Would delete 4 runs.\n"
    assert otel_traj("prune", "--older-than", "4w", *url).stdout == "Deleted 1 run.\n"
    erased = otel_traj("prune", "--erase-id", newest, "--json", *url)
    assert json.loads(erased.stdout) == {"erased": 1, "staged_traces": 0}
    assert names(client) == {"unscored", "good", "bad"}


@pytest.mark.parametrize("given", [{"user_id": "ann-x4711z"}, {"conversation_id": "talk-x4711z"}])
def test_erasure_leaves_nothing_in_any_table(service, tracing, one_at_a_time, given):
    for _ in range(3):
        with tracing.agent(**{"user.id": "ann-x4711z", "gen_ai.conversation.id": "talk-x4711z"}):
            tracing.tool_loop("Where is my zebra?")
    headers = {"Content-Type": "application/x-protobuf"}
    httpx.post(f"{service.url}/v1/traces", content=otlp(tracing.spans), headers=headers, timeout=60).raise_for_status()
    database = service.backend.database

    async def erase():
        async with AsyncClient(service.url) as client:
            await client.create("support", {"task": "zebra", "metadata": given})
            assert service.drain()
            assert tables_holding(database, "zebra") == {"staged", "trajectories", "search_words"}
            return await client.erase(**given)

    assert asyncio.run(erase()) == {"erased": 4, "staged_traces": 3}
    # Digits alone could be part of a random id.
    assert tables_holding(database, "zebra") | tables_holding(database, "x4711z") == set()
    with database.autocommit() as connection:
        assert connection.execute("SELECT count(*) FROM otel_traj.embeddings").fetchone() == (0,)


def test_replicas_prune_each_organisation_by_its_own_rules(store, one_at_a_time):
    for organization_id in ("acme", "default", "lab"):
        for _ in range(4):
            store.records.create(organization_id, "support", {})
    settings = RetentionSettings(keep={None: 2, "acme": None, "lab": 1}, interval_s=0.05)
    with pruning(store.database, settings), pruning(store.database, settings):
        wait_for(lambda: store.count("trajectories") == 7)
    assert len(store.all()) == 2


def read(**given):
    defaults = click.Command("serve", params=options.SERVE).make_context("serve", []).params
    return options.service_settings(defaults | given).retention


def test_a_scheduled_rule_can_name_organisations():
    assert read() == RetentionSettings()
    assert read(prune_older_than="2d, acme=1h,lab=off").older_than_s == {None: 172_800, "acme": 3600, "lab": None}


@pytest.mark.parametrize(
    "given", [{"prune_older_than": "30"}, {"prune_keep": "0"}, {"prune_keep": "1,000"}, {"prune_below_score": "nan"}]
)
def test_a_doubtful_rule_stops_the_start(given):
    with pytest.raises(SetupError, match="OTEL_TRAJ_PRUNE_"):
        read(**given)
