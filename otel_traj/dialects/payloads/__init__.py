"""Copies of what went into and out of a call, as vendors keep them without saying whose format they are in."""

from otel_traj.dialects.payloads.bodies import fill_call, read_reply, read_request, read_settings
from otel_traj.dialects.payloads.steps import read_chain, read_tool

__all__ = ["fill_call", "read_chain", "read_reply", "read_request", "read_settings", "read_tool"]
