"""Which traces have to be assembled together."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from otel_traj.observation import Observation

# A key with one of these marks matches the same key with the other. A key with neither matches itself.
NEEDS, OFFERS = "<", ">"
_COUNTERPART = str.maketrans(NEEDS + OFFERS, OFFERS + NEEDS)


def by_trace(observations: Iterable[Observation]) -> dict[str, list[Observation]]:
    traces: dict[str, list[Observation]] = defaultdict(list)
    for observation in observations:
        traces[observation.trace_id].append(observation)
    return traces


def connected(keys_by_trace: Mapping[str, Collection[str]]) -> list[list[str]]:
    """The traces in groups, such that no two groups have join keys that match."""
    traces_by_key: dict[str, list[str]] = defaultdict(list)
    for trace_id, keys in keys_by_trace.items():
        for key in keys:
            traces_by_key[key].append(trace_id)
    groups = []
    seen: set[str] = set()
    for first in keys_by_trace:
        if first in seen:
            continue
        seen.add(first)
        groups.append(group := [first])
        for trace_id in group:
            for key in keys_by_trace[trace_id]:
                found = [other for other in traces_by_key.pop(key.translate(_COUNTERPART), ()) if other not in seen]
                seen.update(found)
                group += found
    return groups
