"""OTLP files, read as `otel-traj convert` reads them."""

from otel_traj.formats.files.sources import Request
from otel_traj.formats.importers.registry import read_paths
from otel_traj.otlp import Batch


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
