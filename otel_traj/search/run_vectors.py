"""A run's two vectors, of its task and of its summary, and the part of those texts that the local model reads.

The local model's time is proportional to its tokens, and most of a summary's are the request again, punctuation,
argument names and codes. Search by words finds those. A remote model costs no CPU here, and gets both texts whole.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest

from otel_traj.errors import Error
from otel_traj.search.embedder import Embedder
from otel_traj.search.local_model import LocalModel, LowPriorityModel, Word
from otel_traj.store.search.vectors import Embedded, Vector

WHOLE_TASK_TOKENS = 52
# Of main words, which stand for two to three times as much text.
_TASK_TOKENS, _EVENT_TOKENS = 36, 20
# The task's weight in the summary's vector, where what happened has a weight of 1.
_TASK_WEIGHT = 0.8
# Enough characters of a long task's start or end to fill its tokens.
_END_CHARACTERS = 800

# Where a section of an extracted summary begins. An ending's label is part of what happened, and so is kept.
_SECTION = re.compile(
    r"(?<=[.!?…。]) (?:(Follow-up|Did|Answer|Last reply): "
    r"|(?=(?:Failed|Cancelled|Never finished|Stopped at a limit)\b))"
)
_ERROR = re.compile(r" \[error(?:: (.*?))?\](?=[ ,.])")
_ARGUMENT_NAME = re.compile(r"[\w.-]+=| and \d+ more like it")
_ARGUMENTS = re.compile(r"\((.*?)\)")

# Negations carry meaning, and are not among them.
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """
        a about also am an and any are as at be been being but by can could d did do does for from had has have he
        hello her here hi him his i if in into is it its just let like ll m may me might my of on or our please re s
        shall she should so some such sure t than thank thanks that the their them then there these they this those
        to us ve very was we were which while will with would yes you your
        """,
    )
)


def embed_runs(embedder: Embedder, runs: Sequence[tuple[str, str]], known: Mapping[str, Vector]) -> list[Embedded]:
    """Each run is a task, which may be blank, and a summary. `known` has the vectors of tasks that need no work."""
    tasks = {task: task for task, _ in runs if task.strip() and task not in known}
    events: dict[tuple[str, str], str | None] = {}
    if isinstance(embedder, LocalModel | LowPriorityModel):
        tasks = {task: _condensed_task(embedder.words, task) for task in tasks}
        events = {run: _events(embedder.words, *run) for run in runs}
    summaries = [run[1] if (text := events.get(run)) is None else text for run in runs]
    texts = list(dict.fromkeys(filter(None, [*summaries, *tasks.values()])))
    vectors = dict(zip(texts, embedder.embed(texts), strict=True))
    if not all(0 < math.hypot(*vector) < math.inf for vector in vectors.values()):
        raise Error(f"{embedder.name} returned a vector that is zero or not finite. Check the model.")

    task_vectors = {**known, **{task: vectors[text] for task, text in tasks.items()}}
    embedded = []
    for run, text in zip(runs, summaries, strict=True):
        task = task_vectors.get(run[0])
        if task is None or events.get(run) is None:
            summary = vectors[text]
        else:
            summary = [_TASK_WEIGHT * a + b for a, b in zip(task, vectors[text], strict=True)] if text else task
        embedded.append(Embedded(embedder.name, task, summary))
    return embedded


def _condensed_task(split: Callable[[str], list[Word]], task: str) -> str:
    """A short task as it is, and of a long one the main words of its start and its end."""
    start = split(task[:_END_CHARACTERS])
    if len(task) <= _END_CHARACTERS and sum(word.tokens for word in start) <= WHOLE_TASK_TOKENS:
        return task
    # After a preamble or a pasted document, the question comes last.
    end = start if len(task) <= _END_CHARACTERS else split(task[-_END_CHARACTERS // 2 :])[1:]
    first, last = _main_words(start), _main_words(end)
    chosen = _choose([first[::2], first[1::2], last[::-1]], _TASK_TOKENS)
    return _in_order([*first, *last], chosen) or task


def _events(split: Callable[[str], list[Word]], task: str, summary: str) -> str | None:
    """The main words that an extracted summary adds to its task. None for a summary to be read whole."""
    request, *labelled = _SECTION.split(summary)
    if not (task.strip() and request.startswith("Request: ") and labelled):
        return None
    parts = []
    for label, text in zip(labelled[::2], labelled[1::2], strict=True):
        if label == "Did":
            calls = _ARGUMENT_NAME.sub("", _ERROR.sub("", text))
            errors = " ".join(f"error {reason}" for reason in _ERROR.findall(text))
            # A run's last tools tend to act, and its first ones to look things up.
            tools = " ".join(reversed(_ARGUMENTS.sub("", calls).split()))
            parts += [errors, f"{tools} {' '.join(_ARGUMENTS.findall(calls))}"]
        else:
            parts.append(text)
    words = [_main_words(split(part)) for part in parts if part]
    return _in_order((word for part in words for word in part), _choose(words, _EVENT_TOKENS))


def _main_words(words: list[Word]) -> list[Word]:
    return list(dict.fromkeys(word for word in words if word.text.isalpha() and word.text not in _STOP_WORDS))


def _choose(parts: list[list[Word]], tokens: int) -> set[Word]:
    """A word from each part in turn, as far as the tokens go."""
    chosen = set()
    for turn in zip_longest(*parts):
        for word in turn:
            if word and word not in chosen and word.tokens <= tokens:
                chosen.add(word)
                tokens -= word.tokens
    return chosen


def _in_order(words: Iterable[Word], chosen: set[Word]) -> str:
    return " ".join(word.text for word in dict.fromkeys(words) if word in chosen)
