"""A processed store for timing search. search_corpus.py says where its texts and vectors come from.

A run's words are those of twenty sentences and twenty codes. Its document, and every column that search does not read,
is a copy from one of 200 runs of workload.py.
"""

import sys
from pathlib import Path

import numpy as np
import search_corpus
from measuring import Load
from pgvector import HalfVector
from psycopg import Connection
from search_corpus import SUMMARY, TASK, Corpus

from otel_traj.search.local_model import REPOSITORY
from otel_traj.store.db.database import open_database
from otel_traj.store.search.vectors import VectorIndexes
from service import Service

ORIGINALS, CODES = 200, 20

_COLUMNS = """SELECT attname FROM pg_attribute
    WHERE attrelid = 'otel_traj.trajectories'::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''"""
_CHANGES = {
    "key": "n.key",
    "id": "'trajectory-' || md5(n.key::text)::uuid",
    "created_at": "timestamptz '2026-01-01' + n.key * interval '1 minute'",
    "conversation_id": "'talk-' || n.key",
    "responses": "ARRAY(SELECT hashint8extended(response, n.key) FROM unnest(o.responses) response)",
    "processing_state": "'done'",
    "task": "n.task",
    "searchable_summary": "n.summary",
    "agent_id": "n.agent",
    "tags": "string_to_array(n.tag, ' ')",
    "direct_score": "n.score",
}


class Runs:
    """The same every time. Run number n has the key ORIGINALS + 1 + n."""

    def __init__(self, corpus: Corpus, count: int) -> None:
        dice = np.random.default_rng(2)
        topics, self.sentences = corpus.draw(count, dice)
        self.task, self.summary = (
            corpus.embed(self.sentences[:, :n], dice).astype(np.float16) for n in (TASK, SUMMARY)
        )
        self.codes = dice.integers(10 ** np.repeat([3, 6], CODES // 2), size=(count, CODES))
        self.scores = dice.random(count)
        self.tags = np.where(dice.random(count) < 0.01, "audited", "")
        self.agents = np.array([f"agent-{n}" for n in dice.integers(4, size=count)], object)
        order = dice.permutation(count)
        self.agents[order[: count // 100]] = "small"
        self.agents[order[-(count // 2000) :]] = "tiny"
        self.agents[[n for n in order[count // 100 : -(count // 2000)] if topics[n] in (6, 7)][: count // 100]] = (
            "niche"
        )


def build(folder: Path, count: int) -> None:
    print(f"Building a store of {count:,} runs in {folder}, once", file=sys.stderr)
    corpus = search_corpus.load(folder)
    runs, partial = Runs(corpus, count), folder / "partial"
    if partial.exists():
        raise SystemExit(f"An earlier build was interrupted: delete {partial}.")
    with Service(partial, "--no-processing") as service:
        service.ingest(Load.of(ORIGINALS, seed=1))
    with open_database(data_dir=partial) as database:
        with database.autocommit() as connection:
            _fill(connection, corpus, runs)
        VectorIndexes(database).ensure(REPOSITORY, 384)
        with database.autocommit() as connection:
            connection.execute("VACUUM ANALYZE")
    partial.rename(folder / str(count))


def _fill(connection: Connection, corpus: Corpus, runs: Runs) -> None:
    keys = range(ORIGINALS + 1, ORIGINALS + 1 + len(runs.scores))
    connection.execute("CREATE TEMP TABLE n (key bigint, task text, summary text, agent text, tag text, score float8)")
    with connection.cursor().copy("COPY n FROM STDIN") as copy:
        for key, chosen, *labels in zip(keys, runs.sentences, runs.agents, runs.tags, runs.scores, strict=True):
            copy.write_row([key, corpus.text(chosen[:TASK]), corpus.text(chosen[:SUMMARY]), *map(str, labels)])
    columns = [name for (name,) in connection.execute(_COLUMNS)]
    connection.execute(
        f"""INSERT INTO otel_traj.trajectories ({", ".join(columns)}) OVERRIDING SYSTEM VALUE
        SELECT {", ".join(_CHANGES.get(column, f"o.{column}") for column in columns)}
        FROM n JOIN otel_traj.trajectories o ON o.key = 1 + n.key % {ORIGINALS} ORDER BY n.key"""
    )
    connection.execute(f"DELETE FROM otel_traj.trajectories WHERE key <= {ORIGINALS}")
    connection.execute("SELECT setval(pg_get_serial_sequence('otel_traj.trajectories', 'key'), %s)", [keys[-1]])

    stemming = "SELECT tsvector_to_array(otel_traj.words(sentence)) FROM unnest(%s::text[]) sentence"
    stems = [row[0] for row in connection.execute(stemming, [corpus.sentences])]
    # One build is much quicker than an entry for each row.
    [(index,)] = connection.execute("SELECT pg_get_indexdef('otel_traj.search_words_words'::regclass)")
    connection.execute("DROP INDEX otel_traj.search_words_words")
    with connection.cursor().copy("COPY otel_traj.search_words (trajectory_key, words) FROM STDIN") as copy:
        for key, chosen, codes in zip(keys, runs.sentences.tolist(), runs.codes.tolist(), strict=True):
            copy.write_row([key, " ".join({*map(str, codes)}.union(*(stems[n] for n in chosen)))])
    connection.execute(index)

    statement = "COPY otel_traj.embeddings (trajectory_key, model, task, summary) FROM STDIN (FORMAT binary)"
    with connection.cursor().copy(statement) as copy:
        copy.set_types(["int8", "text", "bytea", "bytea"])
        for key, *vectors in zip(keys, runs.task, runs.summary, strict=True):
            copy.write_row([key, REPOSITORY, *(HalfVector(vector).to_binary() for vector in vectors)])
