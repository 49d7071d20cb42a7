"""Numbers, times and failures as text, for the terminal and the pages. An unknown value gives "", never 0.

Posted data may hold anything where a number belongs, so a value of the wrong type counts as unknown.
"""

from datetime import datetime
from typing import Any

from otel_traj.document import Failure

TASK_STATES = {"always_failing": "always failing", "flaky": "flaky", "solved": "solved"}
WHAT_RULES_NEED = (
    "A rule needs three runs, of three users if runs have users, with the same error and fix or the same correction in "
    "their feedback. Or it needs about eight successes and eight failures that differ in one way."
)


def number(value: Any) -> str:
    return f"{value:,.0f}" if _is_number(value) else ""


def counted(value: Any, noun: str) -> str:
    return f"{value:,} {noun}{'' if value == 1 else 's'}" if type(value) is int else ""


def failure_text(failure: Failure) -> str:
    return failure.text or "No reason was recorded."


def strength(marked: dict[str, Any] | None, base: dict[str, Any] | None, significant: bool) -> str:
    """How well a failure mode is supported, from the rates in its JSON."""
    if not (marked and base):
        return "The judge's opinion, not checked against successes."
    return (
        f"Of {counted(marked['runs'], 'run')} where this happened, {marked['failed']:,} failed "
        f"({percent(marked['rate'])}), against {base['failed']:,} of {base['runs']:,} overall "
        f"({percent(base['rate'])}). " + ("That is unlikely to be chance." if significant else "That may be chance.")
    )


def points(difference: float) -> str:
    """A difference of scores, which run from 0 to 1."""
    return f"{100 * difference:+.1f}".removesuffix(".0")


def version_name(version: int) -> str:
    return f"version {version}" if version else "no playbook"


def standing(trial: dict[str, Any]) -> str:
    """What is known of a playbook's version. It has no counts, so a file that holds it changes only with a verdict."""
    against = version_name(trial["against"])
    if trial["verdict"] == "undecided":
        return "untested: no trial has shown that it helps"
    return f"tested: it did {trial['verdict']} than {against}"


def trial_result(trial: dict[str, Any]) -> str:
    said = [f"{trial['verdict'].capitalize()}."]
    if trial["difference"] is not None:
        low, high = map(points, trial["interval"])
        said.append(f"The score differs by {points(trial['difference'])} points (95% interval {low} to {high}).")
    elif not trial["new"]["runs"] + trial["control"]["runs"]:
        said = ["No run took part." if trial["ended_at"] else "No run has taken part yet."]
    if trial["runs_needed"]:
        said.append(f"It needs about {trial['runs_needed']:,} more runs.")
    return " ".join(said)


def compact(value: Any) -> str:
    if not _is_number(value):
        return ""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return number(value)


def score(value: Any) -> str:
    return f"{value:.2f}" if _is_number(value) else ""


def percent(share: Any) -> str:
    if not _is_number(share):
        return ""
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def significant(value: float) -> str:
    """A number of any scale, with at least three digits."""
    return number(value) if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def rate(found: Any) -> str:
    """A rate of the statistics, with its interval and its count."""
    if not found:
        return ""
    low, high = (f"{100 * end:.0f}" for end in found["interval"])
    return f"{percent(found['rate'])} ({low}-{high}, n={found['count']:,})"


def named_figure(found: Any) -> str:
    """A metric or feedback: its rate if it has one, or else its mean."""
    if found["rate"] or found["mean"] is None:
        return rate(found["rate"])
    return f"{significant(found['mean'])} (n={found['count']:,})"


def dollars(value: Any) -> str:
    if not _is_number(value):
        return ""
    if 0 < value < 0.0001:
        return "<$0.0001"
    return f"${value:.4f}" if 0 < value < 0.1 else f"${value:,.2f}"


def duration(nanoseconds: Any) -> str:
    if not _is_number(nanoseconds) or not 0 <= nanoseconds < 2**63:
        return ""
    seconds = nanoseconds / 1e9
    if seconds < 0.9995:
        return "<1 ms" if seconds < 0.001 else f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else "{} min {} s".format(*divmod(round(seconds), 60))


def day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y}"


def local_time(timestamp: str) -> str:
    try:
        return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError):
        return timestamp if timestamp.isprintable() else ascii(timestamp)


def joined(*facts: str) -> str:
    return " · ".join(filter(None, facts))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300
