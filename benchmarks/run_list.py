"""The CPU time, in Python and in PostgreSQL, that the list of runs takes at 100,000 runs, from request to HTML.

    python benchmarks/run_list.py [DATA_DIR]

The store is that of stats.py. A filter that no run passes is the worst case, since every row is read. Needs Linux.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import httpx
from stats import measure, seed

from otel_traj.store.filters import Filters
from otel_traj_collector.service import running
from otel_traj_collector.settings import Settings

PAGES = (
    "/",
    "/?agent_id=agent-1",
    "/?status=failed",
    "/?min_score=0.999",
    "/?tool=none",
    "/?tag=none",
    "/?failed_tool=tool_1",
    "/suggestions",
)


def main(data_dir: Path) -> None:
    with (
        running(Settings(port=0, grpc_port=0, data_dir=data_dir, processing=False)) as service,
        httpx.Client(base_url=service.url, headers={"accept": "text/html"}, timeout=60, trust_env=False) as client,
    ):
        if not service.backend.records.newest(Filters("default"), limit=1):
            seed(service.backend.database)
        for url in PAGES:
            measure(service.backend.database, url, partial(lambda url: client.get(url).raise_for_status(), url))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
