"""Untrusted Markdown as HTML: no raw HTML, no images, only web and mail links, and a bound on the time it takes.

Models write code and sums outside backticks too, so the rules that would drop their characters are off or narrowed.
"""

import re
import time
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape

# CPU time. Ordinary text needs a small part of either.
_TEXT_BUDGET_S = 0.08
_PAGE_BUDGET_S = 0.3
# A text that runs out of time leaves the later ones a quarter each, but enough for a short one.
_LEAST_TEXT_BUDGET_S = 0.003
# A table's header can make every later line stand for thousands of cells.
_MAX_GROWTH = 20

_ALLOWED_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_MARKUP = re.compile(r"[*_`#\[<>|~\\]|^\s*(?:[-+]|\d+[.)])\s", re.MULTILINE)
# Underscores, and asterisks inside a sum or a path or after a backslash.
_NO_EMPHASIS = re.compile(r"_+|(?<=[\w)\]])\*+(?=[\w(\[])|(?<=[/\\])\*+|\*+(?=/)", re.ASCII)


class _LosesText(Exception):
    pass


class _OutOfTime(Exception):
    pass


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_ALLOWED_LINK.match(url))

    def normalizeLinkText(self, link: str) -> str:
        """As written: decoding a host's punycode could disguise it."""
        return link


class Markdown:
    """Renders the texts of one page. What takes too long is shown as plain text."""

    def __init__(self) -> None:
        self._left_s, self._each_s = _PAGE_BUDGET_S, _TEXT_BUDGET_S

    def __call__(self, text: str) -> Markup:
        html = self._render(text) if self._left_s > 0 and _MARKUP.search(text) else None
        if not html or len(html) > _MAX_GROWTH * len(text) + 1000:
            return Markup('<p class="verbatim">{}</p>').format(text)
        return Markup(html)

    def _render(self, text: str) -> str | None:
        start_s = time.thread_time()
        try:
            return str(_parser.render(text, {"deadline_s": start_s + min(self._each_s, self._left_s)}))
        except _OutOfTime:
            self._each_s = max(self._each_s / 4, _LEAST_TEXT_BUDGET_S)
            return None
        except (RecursionError, _LosesText):
            return None
        finally:
            self._left_s -= time.thread_time() - start_s


def _check_limits(state: Any, *_: object) -> bool:
    if time.thread_time() > state.env["deadline_s"]:
        raise _OutOfTime
    # At its nesting limit the parser would drop the rest of the text without a word.
    if state.level >= state.md.options["maxNesting"] - 2:
        raise RecursionError
    return False


def _literal_marks(state: StateInline, silent: bool) -> bool:
    if not (marks := _NO_EMPHASIS.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += marks[0]
    state.pos = marks.end()
    return True


def _keep_layout(state: StateCore) -> None:
    """Puts back indentation and the numbers of list items, and refuses a table that would drop cells."""
    lines, width = state.src.split("\n"), 0
    for index, token in enumerate(state.tokens):
        token.hidden = False
        source = "\n".join(lines[slice(*token.map)]) if token.map else ""
        if token.type == "paragraph_open" and token.level == 0:
            state.tokens[index + 1].content = source
        elif token.type == "code_block" and token.level == 0:
            token.content = source
        elif token.type == "list_item_open" and token.info:
            token.attrs["value"] = token.info
        elif token.type == "tr_open":
            cells = len(escapedSplit(source.strip("> \t").removeprefix("|").removesuffix("|")))
            width = cells if state.tokens[index - 1].type == "thead_open" else width
            if cells > width:
                raise _LosesText


def _opening(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    token = tokens[index]
    if token.type == "link_open":
        token.attrs = {"href": token.attrs["href"], "title": token.attrs["href"], "rel": "noopener noreferrer"}
    elif token.attrs.pop("style", "") == "text-align:right":  # The page's policy forbids style attributes.
        token.attrs["class"] = "figure"
    return str(renderer.renderToken(tokens, index, options, env))


def _image(_renderer: Any, tokens: Sequence[Token], index: int, *_: object) -> str:
    token = tokens[index]
    return f'<span class="media">image, not loaded: {escape(token.content)} ({escape(token.attrs["src"])})</span>'


def _new_parser() -> MarkdownIt:
    # Link definitions would hide their text, and one long address could be repeated without end.
    parser = _Parser("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.disable("reference")
    # Backslashes, entities and line ends stay as they are. The style sheet shows a paragraph's white space.
    parser.disable(["escape", "entity", "newline"])
    parser.inline.ruler.before("emphasis", "literal_marks", _literal_marks)
    parser.core.ruler.after("block", "keep_layout", _keep_layout)
    parser.block.ruler.before("table", "limits", _check_limits, {"alt": ["paragraph", "blockquote", "list"]})
    parser.inline.ruler.before("text", "limits", _check_limits)
    for rule in ("link_open", "th_open", "td_open"):
        parser.add_render_rule(rule, _opening)
    parser.add_render_rule("image", _image)
    # Recorded headings stay out of the page's own outline.
    parser.add_render_rule("heading_open", lambda *_: '<p class="heading">')
    parser.add_render_rule("heading_close", lambda *_: "</p>")
    return parser


_parser = _new_parser()
