"""One reader for each wire format: a provider's request and reply bodies in, messages out.

Readers take parsed JSON of any shape and never raise on it. What a body does not say is None.
The four main formats have a writer too, from a reply to its body or stream.
"""

from otel_traj.providers.exchange import Reply, Request, Usage

__all__ = ["Reply", "Request", "Usage"]
