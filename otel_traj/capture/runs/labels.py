"""A run's labels, repeated on the spans inside it. The run's span ends last, and a killed run never sends it."""

import itertools
from collections.abc import Mapping
from typing import Any

from otel_traj.capture import limits
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes, text_attributes

# Each label's name on the run's span, and on the others.
_NAMES = {
    names.AGENT_ID: names.RUN_AGENT_ID,
    names.CONVERSATION_ID: names.RUN_CONVERSATION_ID,
    **{name: name for name in (names.USER_ID, names.GROUP, names.TAGS, names.TASK, names.ATTRIBUTES)},
}
# Erasure finds runs by these labels. A sub-agent's own value is used where the outer run has none.
_OWNERS = (names.USER_ID, names.RUN_NESTED_USER_ID, names.RUN_CONVERSATION_ID)
_SHORT_BYTES = 2**10
# Labels of this size fit in the margin between a span's limit and gRPC's.
_LIMIT_BYTES = 2**16
# What the application's own spans get: no content.
_NAMES_ONLY = (names.AGENT_ID, names.CONVERSATION_ID, names.USER_ID, names.GROUP, names.TAGS)


class Labels:
    def __init__(self, of_run: Attributes, outer: "Labels | None") -> None:
        """`of_run` are the attributes of a run's span, and `outer` the labels of the run around it."""
        given = {name: of_run[own] for own, name in _NAMES.items() if own in of_run}
        if outer is not None:
            given = {name: given[name] for name in _OWNERS if name in given} | outer._all
            if (user_id := of_run.get(names.USER_ID)) and user_id != given[names.USER_ID]:
                given[names.RUN_NESTED_USER_ID] = user_id
        self._keep(given)
        # After a hand-off, the agent whose calls follow.
        self.agent_name: str | None = None
        self._calls: itertools.count[int] = outer._calls if outer else itertools.count(1)
        self._outermost: Labels | None = outer and (outer._outermost or outer)
        self._has_calls = False

    @property
    def has_calls(self) -> bool:
        """Whether any agent of the whole run has called a model."""
        return (self._outermost or self)._has_calls

    @property
    def conversation_id(self) -> str | None:
        """The id from the outermost run that names a conversation."""
        return str(self._all.get(names.RUN_CONVERSATION_ID, "")) or None

    def complete(self, of_run: Attributes) -> None:
        """For labels that the run gets after its start."""
        self._keep({name: of_run[own] for own, name in _NAMES.items() if own in of_run} | self._all)

    def _keep(self, given: Attributes) -> None:
        limits.fit(given, _LIMIT_BYTES)
        given.pop(names.ALTERED, None)
        self._all: Attributes = given
        self._short: Attributes = {
            name: value
            for name, value in given.items()
            if name in _OWNERS or limits.size_of({name: value}) <= _SHORT_BYTES
        }

    def add_to(self, attributes: Attributes, *, is_call: bool) -> None:
        """Long labels go on calls 1, 2, 4, 8 and so on: a lost call does not lose them, and a long run pays little."""
        if is_call:
            (self._outermost or self)._has_calls = True
        labels = self._all if is_call and next(self._calls).bit_count() == 1 else self._short
        if attributes.get(names.OPERATION) == "invoke_agent":
            # On a sub-agent's span the other names stand for its own labels.
            labels = {name: labels[name] for name in labels.keys() & {names.USER_ID, names.RUN_NESTED_USER_ID}}
        if is_call and self.agent_name:
            labels = labels | text_attributes({names.AGENT_NAME: self.agent_name})
        attributes.update(labels | attributes)


def for_foreign_span(of_run: Mapping[str, Any], of_parent: Mapping[str, Any]) -> dict[str, Any]:
    """The labels for another instrumentation's span, from the attributes of our spans, which are redacted already."""
    labels = {_NAMES[name]: of_run[name] for name in _NAMES_ONLY if name in of_run}
    if nested := of_parent.get(names.RUN_NESTED_USER_ID):
        labels[names.RUN_NESTED_USER_ID] = nested
    return labels
