"""The span tree, from observations that may be repeated, out of order or short of a parent."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from otel_traj.assembly.merging import with_details
from otel_traj.observation import CallDetail, Evaluation, ModelCall, Node, Observation, Run, ToolExecution

SpanKey = tuple[str, str]


@dataclass(slots=True, eq=False)
class Place:
    """A span with what it inherits from its ancestors."""

    node: Node
    parent: "Place | None" = None
    depth: int = 0
    # The topmost ancestor that has arrived, or the place itself if it has none.
    top: "Place | None" = None
    # The outermost of each, this span included.
    given_run_id: str | None = None
    inferred_run_id: str | None = None
    outer_run: "Place | None" = None
    # The nearest run or tool above this span.
    holder: "Place | None" = None
    under_tool: bool = False
    agent_name: str | None = None
    conversation_id: str | None = None
    user_id: str | None = None
    # Added to this span's times before they are compared with another service's.
    skew_ns: int = 0
    in_cycle: bool = False

    @property
    def start_ns(self) -> int:
        return self.node.start_ns + self.skew_ns

    @property
    def end_ns(self) -> int:
        return self.node.end_ns + self.skew_ns

    @property
    def root(self) -> "Place | None":
        """The trace's root in this service or above, once it has arrived."""
        top = self.top or self
        return top if top.node.parent_id is None or top.node.parent_is_remote or top.in_cycle else None

    def ancestors(self) -> Iterable["Place"]:
        place = self.parent
        while place:
            yield place
            place = place.parent


def span_key(node: Node) -> SpanKey:
    return node.trace_id, node.span_id


def build_tree(observations: Iterable[Observation]) -> dict[SpanKey, Place]:
    """Every span once, sorted by id so that nothing later depends on the order of arrival."""
    nodes: dict[SpanKey, Node] = {}
    details: dict[SpanKey, list[CallDetail]] = defaultdict(list)
    for node in observations:
        if type(node) is CallDetail:
            details[span_key(node)].append(node)
        elif not isinstance(node, Evaluation):
            known = nodes.setdefault(span_key(node), node)
            if known is not node and known != node:
                nodes[span_key(node)] = max(known, node, key=fullness)
    for key, its_details in details.items():
        if isinstance(call := nodes.get(key), ModelCall):
            nodes[key] = with_details(call, its_details)
    places = {key: Place(nodes[key]) for key in sorted(nodes)}
    for place in places.values():
        place.parent = places.get((place.node.trace_id, place.node.parent_id or ""))
    settled: set[Place] = set()
    for place in places.values():
        for unsettled in reversed(_unsettled_line(place, settled)):
            _inherit(unsettled)
            settled.add(unsettled)
    for place in places.values():
        place.conversation_id = place.conversation_id or place.node.request_conversation_id
        place.user_id = place.user_id or place.node.request_user_id
    return places


def fullness(node: Node) -> tuple[int, int, bytes]:
    encoded = msgspec.json.encode(node)
    return node.end_ns, len(encoded), encoded


def _unsettled_line(start: Place, settled: set[Place]) -> list[Place]:
    """`start` and its ancestors, up to the first settled one. A cycle is cut above its earliest span."""
    line: dict[Place, None] = {}
    place: Place | None = start
    while place and place not in settled:
        if place in line:
            members = list(line)
            head = min(members[members.index(place) :], key=lambda p: (p.node.start_ns, p.node.span_id))
            head.parent, head.in_cycle = None, True
            return _unsettled_line(start, settled)
        line[place] = None
        place = place.parent
    return list(line)


def _inherit(place: Place) -> None:
    node, parent = place.node, place.parent
    place.agent_name, place.conversation_id, place.user_id = node.agent_name, node.conversation_id, node.user_id
    if node.run_labels:
        place.conversation_id = node.run_labels.conversation_id or node.conversation_id
    if type(node) is Run:
        place.agent_name = node.agent_name or node.agent_id
        place.outer_run = None if node.run_is_inferred else place
    if node.run_is_inferred:
        place.inferred_run_id = node.run_id
    else:
        place.given_run_id = node.run_id
    if parent is None:
        return
    place.depth = parent.depth + 1
    place.top = parent.top or parent
    place.given_run_id = parent.given_run_id or place.given_run_id
    place.inferred_run_id = parent.inferred_run_id or place.inferred_run_id
    # An agent that a tool runs is a sub-agent, even while the span of the agent around it is missing.
    place.under_tool = parent.under_tool or type(parent.node) is ToolExecution
    place.outer_run = parent.outer_run or (None if place.under_tool else place.outer_run)
    place.holder = parent if type(parent.node) in (Run, ToolExecution) else parent.holder
    place.agent_name = place.agent_name or parent.agent_name
    place.conversation_id = place.conversation_id or parent.conversation_id
    place.user_id = place.user_id or parent.user_id
    place.skew_ns = parent.skew_ns
    if not node.parent_is_remote and node.service == parent.node.service:
        return
    # Work can begin after its parent's end, as a queued job does, but not after the end of a tool that waited for it.
    is_too_late = place.holder and isinstance(place.holder.node, ToolExecution) and place.start_ns > place.holder.end_ns
    if place.start_ns < parent.start_ns or is_too_late:
        place.skew_ns = parent.start_ns - node.start_ns
