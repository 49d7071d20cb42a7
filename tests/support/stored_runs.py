"""Small stored runs, for tests of processing and search."""

import json

from otel_traj.document.scores import RewardRange
from otel_traj.search.ranking import Searcher
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.trajectories import Records

ORG = "default"
EVERYTHING = Filters(ORG)


def said(role, text, **more):
    return {"role": role, "content": [{"type": "text", "text": text}], **more}


def used(tool, arguments, result, is_error=False):
    call = {"id": "call-1", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": [], "tool_calls": [call]},
        said("tool", result, tool_call_id="call-1", is_error=is_error),
    ]


def run_data(request, *steps, answer="Done.", **metadata):
    messages = [said("user", request), *(message for step in steps for message in step)]
    return {
        "metadata": {"status": "completed", **metadata},
        "turns": [{"messages": messages + ([said("assistant", answer)] if answer else [])}],
    }


def records(database):
    return Records(database, RewardRange())


def store(database, request, *steps, agent_id="support", **more):
    return records(database).create(ORG, agent_id, run_data(request, *steps, **more)).id


def rows(database, query):
    with database.autocommit() as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else None


def searcher(processor):
    return Searcher(processor.database, processor.model)


def found(processor, query, filters=EVERYTHING, limit=10):
    return [hit.trajectory.id for hit in searcher(processor).search(query, filters, limit=limit).results]
