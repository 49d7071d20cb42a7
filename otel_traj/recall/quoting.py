"""Stored text as one quoted line that cannot end its quotation, and the cost of text in tokens."""

import json
import re

from otel_traj.assembly.recalled import without_marks, without_recalled

# What would close a tag or a turn in the prompt around the text: </tool_result>, <|im_end|>, [/INST].
_MARKUP = re.compile(r"<(?=[/|\uff5c]|(?:start|end)_of_turn)|\[(?=/?(?:INST|TOOL_[A-Z]+)\])")
_NAME = re.compile(r"[\w.-]+", re.ASCII)
_TOKEN = re.compile(r"[A-Z]?[a-z]{1,5}|[A-Z]{1,2}|[^ ]", re.ASCII)


def quoted(text: str, width: int) -> str:
    """At most `width` characters of `text`, as a JSON string."""
    words = " ".join(without_recalled(text).split(maxsplit=width)[:width])
    # Invisible characters can hide instructions from whoever reviews a run.
    line = " ".join("".join(filter(str.isprintable, words[: width * 4])).split())
    if len(line) > width:
        line = line[: width - 1].rstrip() + "…"
    return json.dumps(_MARKUP.sub(r"\g<0> ", without_marks(line)), ensure_ascii=False)


def name(text: str, width: int) -> str:
    """A tool's or an argument's name, which needs quotes only if it does not look like one."""
    return text if len(text) <= width and _NAME.fullmatch(text) else quoted(text, width)


def tokens(text: str) -> int:
    """An estimate that errs high, since the model that will read the text is not known."""
    return len(_TOKEN.findall(text)) + (len(text.encode()) - len(text)) // 2
