"""ATIF, the Agent Trajectory Interchange Format: https://github.com/harbor-framework/atif"""

from otel_traj.formats.atif.files import detect, read
from otel_traj.formats.atif.writing import write

__all__ = ["detect", "read", "write"]
