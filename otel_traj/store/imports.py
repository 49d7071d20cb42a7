"""Adds whole trajectories, with all that was learnt about them. One that is stored already is never changed."""

import time
from collections import Counter
from datetime import UTC, datetime
from typing import Any, Literal

from psycopg import Connection

from otel_traj import jsontext
from otel_traj.document import Judging, Trajectory, read_data, trajectory_id
from otel_traj.jsontext import plain_text
from otel_traj.scores import RewardRange
from otel_traj.store import ledger
from otel_traj.store.calls import call_columns
from otel_traj.store.columns import data_columns, label, labels
from otel_traj.store.database import Database
from otel_traj.store.documents import stored_columns
from otel_traj.store.records import queue_for_processing
from otel_traj.store.rewards import response_hash

Fate = Literal["added", "known", "deleted"]

_STORED = "SELECT id FROM otel_traj.trajectories WHERE organization_id = %s AND id = ANY(%s)"


def import_records(
    database: Database, organization_id: str, records: list[Trajectory], reward_range: RewardRange
) -> Counter[Fate]:
    """In one transaction. Of several records with one id, the first counts."""
    by_id = {record.id: record for record in reversed(records)}
    rows = {key: _row(record) | {"organization_id": organization_id} for key, record in by_id.items()}
    fates = Counter[Fate]({"known": len(records) - len(by_id)})
    with database.transaction() as connection:
        entries = ledger.lock(connection, organization_id, {key: _run_id(record) for key, record in by_id.items()})
        stored = {found for (found,) in connection.execute(_STORED, (organization_id, list(by_id)))}
        new = []
        for key, entry in entries.items():
            if entry.deleted or entry.successor_id or key in stored:
                fates["deleted" if entry.deleted else "known"] += 1
                continue
            # Spans may still finish a run that was going. A whole one is not replaced by a fragment.
            entry.frozen = entry.frozen or rows[key]["status"] != "running"
            rows[key] |= _scores(by_id[key], entry, reward_range)
            new.append(entry)
        fates["added"] = len(new)
        if new:
            ledger.save(connection, organization_id, new)
            _insert(connection, [rows[entry.id] for entry in new])
            queue_for_processing(connection, organization_id, [entry.id for entry in new])
    return fates


def _insert(connection: Connection, rows: list[dict[str, Any]]) -> None:
    names, values = ", ".join(rows[0]), ", ".join(f"%({name})s" for name in rows[0])
    with connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO otel_traj.trajectories ({names}) VALUES ({values})", rows)


def _run_id(record: Trajectory) -> str | None:
    run_id = (record.data or {}).get("run_id")
    return plain_text(run_id) if isinstance(run_id, str) and trajectory_id(run_id) == record.id else None


def _row(record: Trajectory) -> dict[str, Any]:
    data = record.data or {}
    typed = read_data(data)
    return {
        "id": record.id,
        "agent_id": label(record.agent_id),
        "created_at": record.created_at,
        "updated_at": record.updated_at,
        "task": _text(record.task),
        "tags": labels(record.tags),
        "responses": [response_hash(turn.response_id) for turn in typed.turns if turn.response_id] if typed else [],
        **stored_columns(jsontext.dumps(data)),
        **data_columns(data),
        **call_columns(typed),
        **_judgement(record),
    }


def _judgement(record: Trajectory) -> dict[str, Any]:
    """With `judged_at` set, processing keeps the summary and no judge is asked."""
    judging = record.processing.judge or Judging("pending")
    was_judged = bool(record.lessons) or record.judge_score is not None
    awaits_judge = record.processing.judge and judging.state == "pending"
    is_kept = was_judged or (record.searchable_summary and not awaits_judge)
    return {
        "searchable_summary": _text(record.searchable_summary),
        "lessons": [plain_text(lesson) for lesson in record.lessons],
        "score_reasoning": _text(record.score_reasoning),
        "judged_at": datetime.now(UTC) if is_kept else None,
        "judge_state": None if judging.state == "pending" else judging.state,
        "judge_reason": _text(judging.reason),
        "judge_model": _text(judging.model),
        "judge_input_tokens": _count(judging.input_tokens),
        "judge_output_tokens": _count(judging.output_tokens),
        "judge_cost_usd": judging.cost_usd,
    }


def _scores(record: Trajectory, entry: ledger.Entry, reward_range: RewardRange) -> dict[str, Any]:
    if record.reward is not None:
        # Dated, so that replayed spans cannot undo a correction, and a later reward that waits here wins.
        updated_ns = int(datetime.fromisoformat(record.updated_at).timestamp() * 1e9)
        entry.offer_reward(record.reward, max(0, min(updated_ns, time.time_ns())))
    given = {record.score_source or "direct": record.outcome_score}
    reward_score = given.get("reward") if entry.reward == record.reward else None
    if reward_score is None and entry.reward is not None:
        reward_score = reward_range.score(entry.reward)
    return {
        "reward": entry.reward,
        "reward_score": reward_score,
        "direct_score": given.get("direct"),
        "judge_score": given.get("judge") if record.judge_score is None else record.judge_score,
        "rank_score": record.rank_score,
    }


def _text(text: str | None) -> str | None:
    return text and plain_text(text)


def _count(count: int | None) -> int | None:
    return count if count is not None and 0 <= count < 2**63 else None
