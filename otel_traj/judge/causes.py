"""Groups the causes that the judge gave, by the meaning of their titles."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from otel_traj.store.failures import Cause

# How far from the cosine of unrelated texts towards 1 two titles must be, to name the same cause.
# With the local model, rewordings are mostly above this, and different mistakes on one subject just below.
_SAME_CAUSE = 0.53


def grouped(causes: Mapping[str, Cause], baseline: float) -> dict[str, list[str]]:
    """The runs' ids under the name of each group, which is the title nearest to its centre.

    A title without a vector, or with another model's, is grouped only with its equals.
    """
    ids_of: dict[str, list[str]] = {}
    for run_id, cause in causes.items():
        if cause.title:
            ids_of.setdefault(cause.title.casefold(), []).append(run_id)
    models = Counter(cause.embedding_model for cause in causes.values() if cause.embedding)
    model = models.most_common(1)[0][0] if models else None
    groups: dict[str, list[str]] = {}
    embedded: list[tuple[Cause, list[str]]] = []
    for _, ids in sorted(ids_of.items(), key=lambda item: (-len(item[1]), item[0])):
        given = [causes[run_id] for run_id in ids]
        if usable := next((cause for cause in given if cause.embedding and cause.embedding_model == model), None):
            embedded.append((usable, ids))
        else:
            groups[given[0].title or ""] = ids
    if not embedded:
        return groups
    vectors = np.array([cause.embedding for cause, _ in embedded], dtype=np.float32)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    weights = np.array([len(ids) for _, ids in embedded], dtype=np.float32)
    left = np.arange(len(embedded))
    # The commonest title that is left gathers those near it. Chains of neighbours would join unlike causes.
    while len(left):
        is_near = vectors[left] @ vectors[left[0]] >= baseline + _SAME_CAUSE * (1 - baseline)
        is_near[0] = True
        members, left = left[is_near], left[~is_near]
        central = members[np.argmax(vectors[members] @ (weights[members] @ vectors[members]))]
        groups[embedded[central][0].title or ""] = [run_id for member in members for run_id in embedded[member][1]]
    return groups
