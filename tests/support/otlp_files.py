"""OTLP files, read as `otel-traj convert` reads them."""

import json

from otel_traj.formats.files.sources import Request
from otel_traj.formats.importers.registry import read_paths
from otel_traj.otlp import Batch
from support.needs import ROOT

RECORDINGS = ROOT / "tests/recordings/otlp"


def read_file(path):
    """A whole file as one batch."""
    whole = Batch()
    for item in read_paths([path]):
        assert isinstance(item, Request), item
        whole.spans += item.batch.spans
        whole.logs += item.batch.logs
        whole.rejected += item.batch.rejected
        whole.rejection = whole.rejection or item.batch.rejection
    return whole


def read_recording(name):
    """All files of one of RECORDINGS, as one batch."""
    files = json.loads((RECORDINGS / name / "truth.json").read_bytes())["files"]
    batches = [read_file(RECORDINGS / name / file["name"]) for file in files]
    return Batch([span for batch in batches for span in batch.spans], [log for batch in batches for log in batch.logs])
