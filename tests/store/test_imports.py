"""Imported records beside the spans of the same run."""

import pytest

from otel_traj.document.scores import RewardRange
from otel_traj.formats.importers.documents import read_document
from otel_traj.redaction import Redactor
from otel_traj.store.records.imports import import_records
from support.spans import documents

STAMP = {"otel_traj.run.id": "run-1"}


@pytest.fixture
def run(tracing):
    with tracing.agent(**STAMP):
        tracing.tool_loop(**STAMP)
    return tracing.spans


def restore(store, document):
    return +import_records(store.database, store.organization_id, [read_document(document)], RewardRange(), Redactor())


def test_a_run_that_spans_still_revise_is_left_to_them(store, run):
    [whole] = documents(run)
    store.send(run[:1])
    assert restore(store, whole | {"task": "Another"}) == {"known": 1}
    store.send(run[1:])
    assert (store.only()["task"], store.only()["data"]) == (whole["task"], whole["data"])


def test_a_fragment_does_not_replace_an_imported_run_and_a_later_reward_wins(store, run):
    [whole] = documents(run)
    store.records.reward(store.organization_id, whole["id"], 0.75)
    assert restore(store, whole | {"reward": 0, "outcome_score": 0, "score_source": "reward"}) == {"added": 1}
    store.send(run[:1])
    assert (store.only()["data"], store.only()["outcome_score"]) == (whole["data"], 0.75)


def test_spans_finish_a_run_that_was_imported_while_running(store, run):
    [part] = documents(run[:1])
    part["data"]["metadata"]["status"] = "running"
    restore(store, part)
    store.send(run)
    assert store.only()["data"] == documents(run)[0]["data"]
