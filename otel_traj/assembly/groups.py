"""Which traces have to be assembled together."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from otel_traj.observation import Observation

# A key with one of these marks matches the same key with the other. A key with neither matches itself.
NEEDS, OFFERS = "<", ">"
# In a key, the text after this names the key's source. Such a key matches only keys of other sources.
FROM = "/"
_COUNTERPART = bytes.maketrans((NEEDS + OFFERS).encode(), (OFFERS + NEEDS).encode())


def by_trace(observations: Iterable[Observation]) -> dict[str, list[Observation]]:
    traces: dict[str, list[Observation]] = defaultdict(list)
    for observation in observations:
        traces[observation.trace_id].append(observation)
    return traces


def connected(keys_by_trace: Mapping[str, Collection[str]]) -> list[list[str]]:
    """The traces in groups, such that no two groups have join keys that match."""
    traces_by_key: dict[str, dict[str, list[str]]] = {}
    for trace_id, keys in keys_by_trace.items():
        for key in keys:
            stem, _, source = key.partition(FROM)
            traces_by_key.setdefault(stem, {}).setdefault(source, []).append(trace_id)
    groups = []
    seen: set[str] = set()
    for first in keys_by_trace:
        if first in seen:
            continue
        seen.add(first)
        groups.append(group := [first])
        for trace_id in group:
            for key in keys_by_trace[trace_id]:
                stem, _, source = key.partition(FROM)
                by_source = traces_by_key.get(counterpart(stem), {})
                for other_source in list(by_source):
                    if source and other_source == source:
                        continue
                    found = [other for other in by_source.pop(other_source) if other not in seen]
                    seen.update(found)
                    group += found
    return groups


def counterpart(key: str) -> str:
    return key.encode("utf-8", "surrogatepass").translate(_COUNTERPART).decode("utf-8", "surrogatepass")
