"""Hands each span to the first dialect that knows it."""

import logging

from otel_traj.dialects import genai
from otel_traj.dialects.genai_messages import Memo
from otel_traj.dialects.node import read_evaluations, read_link
from otel_traj.observation import Observation
from otel_traj.otlp import Batch, Span

logger = logging.getLogger(__name__)

DIALECTS = [genai]


def read_batch(batch: Batch) -> list[Observation]:
    memo: Memo = {}
    observations: list[Observation] = []
    for span in batch.spans:
        try:
            observations += [_read_span(span, memo), *read_evaluations(span)]
        except Exception as error:
            # One odd span must not cost the others, nor cut its children off from the tree.
            logger.warning("Could not read span %s of %r: %s", span.span_id, span.scope, type(error).__name__)
            batch.reject(f"Span {span.span_id} has attributes that could not be read.")
            link = read_link(span)
            link.gaps.append("unreadable_span")
            observations.append(link)
    return observations


def _read_span(span: Span, memo: Memo) -> Observation:
    for dialect in DIALECTS:
        if (observation := dialect.read(span, memo)) is not None:
            return observation  # type: ignore[no-any-return]
    return read_link(span)
