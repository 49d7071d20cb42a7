"""How well the judge's scores tell the runs that earned a good reward from those that did not."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from otel_traj.client import Client
from otel_traj.document.failures import GOOD_SCORE
from otel_traj.document.scores import Z_95, wilson_interval

# With fewer successes or failures than this, an interval spans most of the scale.
ENOUGH_OF_EACH = 10


class Estimate(Struct):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} (95% interval {self.low:.2f} to {self.high:.2f})"


class Agreement(Struct):
    runs: int
    successes: int
    failures: int
    rewarded_but_unjudged: int
    true_positives: int
    false_positives: int
    auc: Estimate | None
    precision: Estimate | None
    recall: Estimate | None
    fewer_messages_auc: Estimate | None
    enough_runs: bool


def measure(client: Client, filters: dict[str, Any]) -> Agreement:
    listed = client.iterate(page_size=1000, include_data=False, **filters)
    known = [record for record in listed if record["score_source"] in ("reward", "direct")]
    both = [record for record in known if record["judge_score"] is not None]
    truth = [record["outcome_score"] >= GOOD_SCORE for record in both]
    scores = [record["judge_score"] for record in both]
    lengths = [_message_count(client.get(record["id"])["data"]) for record in both]
    approved = [good for score, good in zip(scores, truth, strict=True) if score >= GOOD_SCORE]
    successes, failures = truth.count(True), truth.count(False)
    return Agreement(
        runs=len(both),
        successes=successes,
        failures=failures,
        rewarded_but_unjudged=len(known) - len(both),
        true_positives=approved.count(True),
        false_positives=approved.count(False),
        auc=auc(list(zip(scores, truth, strict=True))),
        precision=share(approved.count(True), len(approved)),
        recall=share(approved.count(True), successes),
        fewer_messages_auc=auc([(-length, good) for length, good in zip(lengths, truth, strict=True) if length]),
        enough_runs=min(successes, failures) >= ENOUGH_OF_EACH,
    )


def auc(scored: Sequence[tuple[float, bool]]) -> Estimate | None:
    """The chance that a success outscores a failure, ties counting half.

    The interval is Newcombe's (2006, method 5), which keeps its width when a few runs separate perfectly.
    """
    good = [score for score, succeeded in scored if succeeded]
    bad = sorted(score for score, succeeded in scored if not succeeded)
    if not good or not bad:
        return None
    pairs, half = len(good) * len(bad), len(scored) / 2
    value = sum(bisect_left(bad, score) + bisect_right(bad, score) for score in good) / 2 / pairs

    def is_plausible(area: float) -> bool:
        variance = area * (1 - area) * (1 + (half - 1) * ((1 - area) / (2 - area) + area / (1 + area))) / pairs
        return (value - area) ** 2 <= Z_95**2 * variance

    plausible = [value, *filter(is_plausible, (step / 1000 for step in range(1001)))]
    return Estimate(value, min(plausible), max(plausible))


def share(count: int, total: int) -> Estimate | None:
    return Estimate(count / total, *wilson_interval(count / total, total)) if total else None


def lines(found: Agreement) -> Iterator[str]:
    yield f"Runs with a reward and a judge's score: {found.runs} ({found.successes} succeeded, {found.failures} failed)"
    if found.runs:
        approved = found.true_positives + found.false_positives
        yield f"AUC             {found.auc or 'unknown'}"
        yield f"Precision       {found.precision or 'unknown'}: {found.true_positives} of the {approved} it approved"
        yield f"Recall          {found.recall or 'unknown'}: {found.true_positives} of the {found.successes} successes"
        yield f"Fewer messages  {found.fewer_messages_auc or 'unknown'}: the AUC of preferring shorter runs"
    yield _conclusion(found)
    if found.rewarded_but_unjudged:
        yield f"Rewarded but not judged: {found.rewarded_but_unjudged}. Add --unjudged to judge them first."


def _conclusion(found: Agreement) -> str:
    if not found.enough_runs or not found.auc:
        return f"Too few runs to tell. Reward and judge at least {ENOUGH_OF_EACH} successes and as many failures."
    if found.auc.low <= 0.5:
        return "The judge is not clearly better than chance. Try another --judge-model or --judge-rubric."
    if found.fewer_messages_auc and found.auc.low <= found.fewer_messages_auc.value:
        return "The judge is better than chance, but not clearly better than counting messages."
    return f"The judge is better than chance{' and than counting messages' if found.fewer_messages_auc else ''}."


def _message_count(data: dict[str, Any]) -> int:
    """0 for posted data that has no messages where they usually are."""
    turns = data.get("turns")
    holders = [data, *(turns if isinstance(turns, list) else [])]
    lists = (holder.get("messages") for holder in holders if isinstance(holder, dict))
    return sum(len(messages) for messages in lists if isinstance(messages, list))
