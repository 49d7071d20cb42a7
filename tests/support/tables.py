"""Looks for a text in everything that the database holds."""

import zstandard

_COMPRESSED = {"staged": "body", "trajectories": "packed_data", "histories": "body"}


def texts_by_table(database):
    texts = {}
    with database.autocommit() as connection:
        for (name,) in connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'otel_traj'").fetchall():
            rows = connection.execute(f"SELECT t::text, {_COMPRESSED.get(name, 'NULL')} FROM otel_traj.{name} t")
            texts[name] = "\n".join(row + (zstandard.decompress(body).decode() if body else "") for row, body in rows)
    return texts


def tables_holding(database, text):
    return {name for name, held in texts_by_table(database).items() if text.lower() in held.lower()}
