"""Reads a Parquet export. pyarrow is imported late, so that collecting other tests does not load it."""


def parquet(folder, table):
    import pyarrow.parquet as pq

    return pq.ParquetFile(folder / f"{table}.parquet")


def read(folder, table, *columns):
    rows = parquet(folder, table).read().to_pylist(maps_as_pydicts="strict")
    return [tuple(row[name] for name in columns) for row in rows] if columns else rows
