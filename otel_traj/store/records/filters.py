"""Which trajectories a list, search or statistic covers."""

from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from typing import Any, Literal, Self

from otel_traj import jsontext
from otel_traj.document.failures import GOOD_SCORE
from otel_traj.redaction import pseudonym
from otel_traj.store.records.columns import label

# `run_result` in SQL.
RESULT = f"""CASE WHEN coalesce(t.outcome_score < {GOOD_SCORE}, t.status = 'failed') THEN 'failed'
    WHEN t.outcome_score IS NOT NULL OR t.status = 'completed' THEN 'passed' ELSE 'undecided' END"""

# The condition of the index model_calls_names.
_ANSWERED = "organization_id = %(organization_id)s AND NOT failed AND octet_length(model || request_model) <= 1000"

# Each name that stands for another model, with that model. `gpt-4o` stands for its latest dated name that has answered.
# Another name, such as a deployment's, stands for the model that answers to it, unless different models do.
# The recursion hops through the index from one distinct pair of names to the next.
MODEL_ALIASES = f"""
WITH RECURSIVE pairs AS (
    (SELECT model, request_model FROM otel_traj.model_calls WHERE {_ANSWERED} ORDER BY 1, 2 LIMIT 1)
    UNION ALL
    SELECT following.* FROM pairs, LATERAL (
        SELECT model, request_model FROM otel_traj.model_calls
        WHERE {_ANSWERED} AND (model, request_model) > (pairs.model, pairs.request_model) ORDER BY 1, 2 LIMIT 1
    ) following
), resolved AS (
    SELECT alias, coalesce(
        max(model) FILTER (WHERE alias IN (model, undated)), CASE count(DISTINCT undated) WHEN 1 THEN max(model) END
    ) AS model
    FROM pairs, regexp_replace(model, '[-@]20[0-9][0-9]-?[0-9][0-9]-?[0-9][0-9]$', '') undated,
        unnest(ARRAY[request_model, model, undated]) alias
    GROUP BY alias
)
SELECT alias, model FROM resolved WHERE alias <> model
"""

_NAMES_OF_MODEL = f"""
WITH aliases AS ({MODEL_ALIASES}), asked AS (
    SELECT coalesce((SELECT model FROM aliases WHERE alias = %(model)s), %(model)s) AS model
)
SELECT model FROM asked UNION ALL SELECT alias FROM aliases JOIN asked USING (model)
"""

# The ids, and those that superseded them.
_CURRENT_IDS = """
WITH RECURSIVE named (id) AS (
    SELECT unnest(%(ids)s::text[]) COLLATE "C"
    UNION SELECT successor_id FROM otel_traj.ledger JOIN named USING (id) WHERE organization_id = %(organization_id)s
)
SELECT id FROM named WHERE id IS NOT NULL
"""

_CONDITIONS = {
    "organization_id": "t.organization_id = %(organization_id)s",
    "agent_id": "t.agent_id IN (%(agent_id)s, %(agent_id_hashed)s)",
    "min_score": "t.outcome_score >= %(min_score)s",
    "max_score": "t.outcome_score <= %(max_score)s",
    "status": "t.status = %(status)s",
    "outcome": "t.outcome = %(outcome)s",
    "result": f"{RESULT} = %(result)s",
    "tool": "t.tools @> ARRAY[%(tool)s::text]",
    "model": f"t.models && ARRAY({_NAMES_OF_MODEL})",
    "tag": "t.tags && ARRAY[%(tag)s::text, %(tag_hashed)s::text]",
    "group": "t.group_id IN (%(group)s, %(group_hashed)s)",
    "conversation_id": "t.conversation_id IN (%(conversation_id)s, %(conversation_id_hashed)s)",
    "user_id": "t.user_id IN (%(user_id)s, %(user_id_hashed)s)",
    "visible_to": "(t.user_id IS NULL OR t.user_id IN ('', %(visible_to)s, %(visible_to_hashed)s))",
    "hidden_from": "t.user_id NOT IN ('', %(hidden_from)s, %(hidden_from_hashed)s)",
    "since": "t.created_at >= %(since)s",
    "until": "t.created_at < %(until)s",
    "failed_tool": """EXISTS (
        SELECT FROM otel_traj.tool_calls WHERE trajectory_key = t.key AND failed AND tool = %(failed_tool)s)""",
    "system_prompt": "t.system_prompt_hash = %(system_prompt)s",
    "without_forks": "t.fork_of IS NULL",
    "ids": f"t.id = ANY(ARRAY({_CURRENT_IDS}))",
}
# Redaction may have put a hash in the place of these.
_IDS = ("agent_id", "group", "conversation_id", "user_id", "tag", "visible_to", "hidden_from")


@dataclass(frozen=True)
class Filters:
    organization_id: str
    agent_id: str | None = None
    min_score: float | None = None
    max_score: float | None = None
    status: str | None = None
    outcome: str | None = None
    tool: str | None = None
    model: str | None = None
    tag: str | None = None
    group: str | None = None
    conversation_id: str | None = None
    user_id: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    failed_tool: str | None = None
    result: str | None = None
    # Names and values, all of which a run must have.
    attributes: tuple[tuple[str, str], ...] | None = None
    # The prompt's hash.
    system_prompt: str | None = None
    ids: tuple[str, ...] | None = None
    # `visible_to` selects this user's runs and those that have no user, and `hidden_from` selects all the others. "" is
    # a caller who has no user.
    visible_to: str | None = None
    hidden_from: str | None = None
    without_forks: Literal[True] | None = None

    def as_evidence(self) -> Self:
        """These filters without forks, for whatever counts, ranks or learns.

        A fork's steps are partly another run's.
        """
        return replace(self, without_forks=True)

    def where(self) -> tuple[str, dict[str, Any]]:
        """A condition on `otel_traj.trajectories t`, and its named parameters."""
        given = {f.name: _parameter(value) for f in fields(self) if (value := getattr(self, f.name)) is not None}
        hashed = {f"{name}_hashed": pseudonym(getattr(self, name)) for name in _IDS if name in given}
        given.pop("attributes", None)
        attributes = {f"attribute_{place}": _holding(*pair) for place, pair in enumerate(self.attributes or ())}
        conditions = [_CONDITIONS[name] for name in given]
        conditions += [f"t.attributes @> ANY(%({name})s::jsonb[])" for name in attributes]
        return " AND ".join(conditions), given | hashed | attributes


def _holding(name: str, value: str) -> list[str]:
    """The ways in which the column `attributes` can hold a value: alone or in a list, as it is or as its hash."""
    texts = (label(value), pseudonym(value))
    return [jsontext.dumps({label(name): held}).decode() for text in texts for held in (text, [text])]


def _parameter(value: object) -> object:
    if isinstance(value, datetime) and value.tzinfo is None:
        return value.replace(tzinfo=UTC)
    if isinstance(value, tuple):
        return [_parameter(item) for item in value]
    return label(value) if isinstance(value, str) else value


@dataclass(frozen=True)
class Scope:
    filters: Filters
    # The id of a run to leave out.
    without: str | None = None
    # The keys of all its runs as a Postgres array, if they have been looked up.
    listed: str | None = None

    def keys(self) -> tuple[str, dict[str, Any]]:
        """SQL for an array of its runs' keys, and the named parameters."""
        if self.listed is not None:
            # The subquery keeps the planner from weighing each key.
            return "(SELECT %(listed)s::bigint[])::bigint[]", {"listed": self.listed}
        where, parameters = self.where()
        return f"ARRAY(SELECT t.key FROM otel_traj.trajectories t WHERE {where})", parameters

    def where(self) -> tuple[str, dict[str, Any]]:
        """A condition on `otel_traj.trajectories t`, and its named parameters."""
        where, parameters = self.filters.where()
        if self.without is None:
            return where, parameters
        return f"{where} AND t.id <> %(without)s", parameters | {"without": self.without}
