"""Looks for a text in everything that the database holds."""

import zstandard


def tables_holding(database, text):
    with database.autocommit() as connection:
        names = [row[0] for row in connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'otel_traj'")]
        query = "SELECT 1 FROM otel_traj.{} t WHERE strpos(lower(t::text), lower(%s)) > 0 LIMIT 1"
        found = {name for name in names if connection.execute(query.format(name), (text,)).fetchone()}
        for name, column in (("staged", "body"), ("trajectories", "packed_data"), ("histories", "body")):
            for (packed,) in connection.execute(f"SELECT {column} FROM otel_traj.{name} WHERE {column} IS NOT NULL"):
                if text.lower() in zstandard.decompress(packed).decode().lower():
                    found.add(name)
    return found
