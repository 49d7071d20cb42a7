"""The step of a migration that SQL cannot do, since it reads the compressed documents."""

import logging
import math
import struct

from psycopg import Connection

from otel_traj import jsontext
from otel_traj.document import read_data
from otel_traj.store.records.calls import RunCalls, copy_calls
from otel_traj.store.records.rows import unpack

logger = logging.getLogger(__name__)

# A batch's documents are held compressed, and are unpacked one at a time.
_BATCH_SIZE = 50
_MANY_RUNS = 10_000
# The cost within each record of the column `model_calls`. NaN is unknown.
_PACKED_COST = struct.Struct(">24xd1x")


def fill_call_tables(connection: Connection) -> None:
    """Each call keeps the cost that was stored for it, whatever today's prices are."""
    [(count,)] = connection.execute("SELECT count(*) FROM otel_traj.trajectories")
    if count >= _MANY_RUNS:
        logger.warning("Upgrading %s stored runs, about a minute for each 100,000. Let it finish.", f"{count:,}")
    with connection.cursor("runs", binary=True) as runs:
        runs.execute("SELECT key, organization_id, model_calls, packed_data FROM otel_traj.trajectories")
        while batch := runs.fetchmany(_BATCH_SIZE):
            copy_calls(connection, [(key, organization, _calls(*packed)) for key, organization, *packed in batch])
    connection.execute("ANALYZE otel_traj.model_calls, otel_traj.tool_calls")


def _calls(packed_calls: bytes, packed_data: bytes) -> RunCalls:
    costs = [None if math.isnan(cost) else cost for (cost,) in _PACKED_COST.iter_unpack(packed_calls)]
    return RunCalls.of(read_data(jsontext.loads(unpack(packed_data))), costs)
