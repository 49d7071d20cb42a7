"""Splits runs by a label of the user's choice, and reads their metrics and feedback."""

import math
from typing import NamedTuple

import numpy as np
from psycopg.types.json import Jsonb

from otel_traj.document import format_time
from otel_traj.errors import InvalidInputError
from otel_traj.store.records.columns import label
from otel_traj.store.stats.columns import Array, Columns
from otel_traj.store.stats.selection import Selection

MAX_NAMES = 50
_ATTRIBUTE = "attribute:"

# A run's values, as a text array.
_VALUES = {
    "tag": "t.tags",
    "group": "ARRAY[t.group_id]",
    "system_prompt": "ARRAY[t.system_prompt_hash]",
    "agent": "ARRAY[t.agent_id]",
    "user": "ARRAY[t.user_id]",
    "model": "ARRAY(SELECT DISTINCT coalesce(%(aliases)s ->> name, name) FROM unnest(t.models) name)",
}
_OF_ATTRIBUTE = """CASE jsonb_typeof(t.attributes -> %(name)s::text)
    WHEN 'array' THEN ARRAY(SELECT jsonb_array_elements_text(t.attributes -> %(name)s::text))
    ELSE ARRAY[t.attributes ->> %(name)s::text] END"""

# The runs that have no value come first, so that the limit never cuts them.
_GROUPS = """
SELECT value, array_agg(key::float8), count(*) OVER () FROM (
    SELECT t.key, unnest(coalesce(nullif({values}, ARRAY[]::text[]), ARRAY[NULL])) AS value FROM {{runs}}
) labelled GROUP BY value ORDER BY value IS NULL DESC, count(*) DESC, value LIMIT %(limit)s
"""

_FIRST_RUNS = """
SELECT key, id, created_at, system_prompt_start FROM otel_traj.trajectories WHERE key = ANY(%(keys)s::bigint[])
"""

_ATTRIBUTE_NAMES = """
SELECT name FROM (SELECT t.attributes FROM {runs} AND t.attributes IS NOT NULL ORDER BY t.created_at DESC LIMIT 1000) t,
    jsonb_object_keys(t.attributes) name
GROUP BY name ORDER BY count(*) DESC, name LIMIT 20
"""

# One more than the limit tells whether names were left out.
_BY_NAME = f"""
SELECT name, array_agg(key::float8), array_agg(value::float8) FROM given
GROUP BY name ORDER BY count(*) DESC, name LIMIT {MAX_NAMES + 1}
"""
_METRICS = f"""
WITH given AS (
    SELECT t.key, name, value FROM (SELECT t.key, t.metrics FROM {{runs}} AND t.metrics IS NOT NULL) t,
        jsonb_each(t.metrics) AS metric (name, value)
){_BY_NAME}"""
# Someone may change their mind, so only a run's latest value of each name counts.
_FEEDBACK = f"""
WITH given AS (
    SELECT t.key, f.name, (array_agg(f.value ORDER BY f.created_at DESC, f.key DESC))[1] AS value
    FROM otel_traj.feedback f, {{runs}}
    AND (t.organization_id, t.id) = (f.organization_id, f.trajectory_id) AND f.value IS NOT NULL
    GROUP BY t.key, f.name
){_BY_NAME}"""


class Group(NamedTuple):
    """`runs` are indexes into the runs' columns. The rest is about the earliest of them."""

    value: str | None
    runs: Array
    first_id: str
    first_seen: str
    first_words: str | None


def read_groups(selection: Selection, runs: Columns, by: str, limit: int) -> tuple[list[Group], int]:
    """The busiest groups, then that of the runs without a value. Then how many values there are.

    System prompts are versions, so they come in order of first appearance.
    """
    parameters = {"name": attribute_name(by), "aliases": Jsonb(selection.aliases), "limit": limit + 1}
    rows = selection.query(_GROUPS.format(values=_VALUES.get(by, _OF_ATTRIBUTE)), **parameters)
    places = {value: runs["key"].searchsorted(np.sort(keys)) for value, keys, _ in rows}
    firsts = {value: int(runs["key"][own[runs["created_s"][own].argmin()]]) for value, own in places.items()}
    about = {
        key: (run_id, format_time(created_at), words if by == "system_prompt" else None)
        for key, run_id, created_at, words in selection.query(_FIRST_RUNS, keys=list(firsts.values()))
    }
    found = [Group(value, own, *about[firsts[value]]) for value, own in places.items()]
    without = [group for group in found if group.value is None]
    named = found[len(without) :][:limit]
    if by == "system_prompt":
        named.sort(key=lambda group: group.first_seen)
    return named + without, rows[0][2] - len(without) if rows else 0


def attribute_name(by: str) -> str | None:
    """The attribute that `by` names, or None for a label such as "tag". `attribute:tag` names the attribute."""
    if by in ("attribute", _ATTRIBUTE):
        raise InvalidInputError("Say which attribute to split by, as in attribute:plan.")
    return None if by in _VALUES else label(by.removeprefix(_ATTRIBUTE))


def attribute_names(selection: Selection) -> list[str]:
    """The commonest names of attributes among the newest runs."""
    return [name for (name,) in selection.query(_ATTRIBUTE_NAMES)]


def read_named(selection: Selection, keys: Array) -> tuple[Columns, Columns]:
    """A column for each metric and for each name of feedback, commonest first.

    As in a record, feedback takes the place of a metric with its name.
    """
    metrics: Columns = {}
    for name, owners, values in selection.query(_METRICS):
        metrics[name] = np.full(len(keys), math.nan)
        metrics[name][keys.searchsorted(owners)] = values
    feedback: Columns = {}
    for name, owners, values in selection.query(_FEEDBACK):
        feedback[name] = metrics.pop(name, np.full(len(keys), math.nan))
        feedback[name][keys.searchsorted(owners)] = values
    return metrics, feedback
