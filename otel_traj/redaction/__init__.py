"""Removes secrets from what is recorded."""

from otel_traj.redaction.marks import holds_mark, pseudonym
from otel_traj.redaction.redactor import Redactor

__all__ = ["Redactor", "holds_mark", "pseudonym"]
