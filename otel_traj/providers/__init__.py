"""One reader for each wire format: a provider's request and reply bodies in, messages out.

Readers take parsed JSON of any shape and never raise on it. What a body does not say is None.

Start with `exchange.py`, which has the types that readers return, and with one reader, such as `openai_chat.py`.
`endpoints.py` tells the format from a request's path, and `http_calls.py` reads and answers whole HTTP calls. The four
main formats have a writer too, for replay: see `writing.py`, and `outlines.py` for what it works from.
"""

from otel_traj.providers.exchange import Reply, Request, Usage

__all__ = ["Reply", "Request", "Usage"]
