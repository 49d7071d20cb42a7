"""Finds what people asked an agent to do differently, in feedback comments and in their next messages."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from otel_traj.document import Message, Trajectory
from otel_traj.document.failures import GOOD_SCORE
from otel_traj.document.outcome import typed_text
from otel_traj.document.recalled import without_recalled
from otel_traj.document.transcript import Transcript
from otel_traj.learning.vocabulary import FUNCTION_WORDS, NEGATIONS, words_of

_MAX_REMARKS = 12
_MAX_WORDS = 25
_READ_CHARS = 2000
_RESULT_CHARS = 20_000

_ASIDE = re.compile(r" ?\([^()]*\)")
# Code and quoted lines are someone else's words.
_PASTED = re.compile(r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+|[;\n]|\s[-\u2013\u2014]+\s|\u2014|,? but ")
_OBJECTION = r"no(?=[,.!:]|$)|nope|wrong(?=[,.!:]|$)|again(?=[,:])|actually|that(?:'s| is) (?:not \w+|wrong|incorrect)"
_REMINDER = r"i (?:already )?(?:said|told you|asked(?: you)?)(?: to)?|remember(?: to)?|next time|from now on|in future"
_BRIEF = (
    r"(?:be|keep (?:it|this|answers|replies)) (?:more )?(?:brief|concise|succinct)|more concise(?:ly)?|rambling"
    r"|(?:make|keep) it shorter|^shorter(?=\W*(?:please\W*)?$)|too much text"
    r"|(?:short|shorter|brief) (?:answer|reply|response|version)s?|less (?:wordy|verbose)|to the point"
)
_LEAD = re.compile(
    rf"(?i)^(?:(?:{_OBJECTION}|{_REMINDER}|please|also|and|but|just|ok(?:ay)?|hmm+|(?:can|could) you"
    r"|you should(?! not))\b[\s,.!:]*|[-*\u2022\s]+)+"
)
_TAIL = re.compile(r"(?i)(?:[\s,]+(?:please|thanks|thank you|again|next time))*[\s,.!?:]*$")
_OBJECTS = re.compile(
    rf"(?i)^\W*(?:{_OBJECTION})|\b(?:{_REMINDER}|instead|you (?:should|forgot|didn't)|too (?:\w+))\b|, not \w"
    r"|(?:^|[.!,]\s+|please )(?:always|never|don't|do not|stop|avoid|we (?:always |never )?use)\b"
    rf"|^no [a-z]|\bi (?:hate|dislike|don't like)\b|\bwhy (?:did|do|are) you\b|\b(?:rather than|{_BRIEF})\b"
)
# A polite request about manner. It counts as a correction, unless the reply before it asked a question.
_POLITE = re.compile(
    r"(?i)(?:^|[.!,] )(?:please|(?:can|could) you(?: please)?) "
    r"(?:answer|be|cite|format|include|keep it|reply|respond|use|\w+ (?:it|that) without) "
)
# Openings that say how to behave. Verbs such as "cancel" are left out, since they ask for one thing only.
_INSTRUCTION = re.compile(
    r"(?i)(?:always|never|don't|do not|stop|avoid|only|we (?:always |never |don't )?use|address|answer|ask|be|begin"
    r"|call|check|cite|close with|confirm|cut|drop|end|explain|finish|format|give|include|keep|leave out|make|mention"
    r"|open with|put|quote|reply|respond|run|say|show|sign|skip|spell|start|state|stick|tell|use|write) "
)
_COMMENT_INSTRUCTION = re.compile(
    r"(?i)(?:add|remove|name|set|try|go|let|limit|list|lose|prefer|shorten|have|get|fewer|less|more) "
    r"|.* (?:should|must)\b"
)
# Standing rules such as "Times should be in UTC", and bans such as "no emojis".
_STANDING = re.compile(r"(?i)(?:(?:all|every|your) (?:\w+ ){1,2}|\w{3,}s(?<!this) )(?:should|must) ")
_BAN = re.compile(r"(?i)no (?:more )?[a-z]+(?: [a-z]+)?$")
_ONE_THING = re.compile(r"(?i)\b(?:it|my|mine|the|this|that|these|those|one)\b")
_LIKING = re.compile(r"(?i)\b(?:good|great|nice|love[dy]?|lovely|liked?|perfect|excellent|thanks?|well done|fine)\b")
# Complaints that say what to do, and the instruction for each.
_SUBJECT = r"(?:(?:it|this|that|there|(?:the|your|this) \w+)(?:'s| is| was| are| were| has| had)? )?"
_DEGREE = r"(?:far |much |way |still |a bit |a little )*"
_COMPLAINTS = [
    (re.compile(f"(?i){pattern}"), instruction)
    for pattern, instruction in (
        (rf"{_SUBJECT}{_DEGREE}too (?:long|wordy|verbose|lengthy)", "Keep it short"),
        (rf"(?!.*\b(?:not?|don't|too (?!much)|never)\b)(?:\w+,? ){{0,3}}(?:{_BRIEF})", "Keep it short"),
        (
            r"(?:always )?(?:have )?(?:ask|confirm|check with)(?:ed)?(?: with)?(?: me| us)?(?: to confirm"
            r"| for (?:confirmation|permission|approval))?(?: first)? before (.+)",
            r"Ask for confirmation before \1",
        ),
        (
            r"(?:don't|do not|never) (.+) without (?:asking|confirming|confirmation|permission)(?: me| us)?(?: first)?",
            r"Ask for confirmation before you \1",
        ),
        (rf"{_SUBJECT}{_DEGREE}too (?:short|brief)", "Make it longer"),
        (rf"{_SUBJECT}{_DEGREE}too many (.+)", r"Use fewer \1"),
        (rf"{_SUBJECT}{_DEGREE}too much (.+)", r"Use less \1"),
        (rf"{_SUBJECT}{_DEGREE}(?:too few|too little|not enough) (.+)", r"Include more \1"),
        (rf"{_SUBJECT}{_DEGREE}too (\w+)", r"Make it less \1"),
        (rf"{_SUBJECT}(?:needs?|needed) to (.+)", r"Make sure to \1"),
        (rf"(?:{_SUBJECT}|\w+s )(?:needs?|needed|lacks?|lacked|missing) (?!to )(.+)", r"Include \1"),
        (r"((?:\w+ ){0,3}\w+) (?:is|are|was|were) missing", r"Include \1"),
        (r"where(?:'s| is| are) (?:the|my) (.+)", r"Include the \1"),
        (r"(?:it|(?:the|your|this) \w+) (?:has|had) no (.+)", r"Include \1"),
        (r"(?:you |it )?(?:forgot to|didn't|did not|failed to) (?!work|help|like)(.+)", r"Make sure to \1"),
        (r"(?:you )?forgot (.+)", r"Include \1"),
        (r"(?:i|we) (?:don't like|do not like|dislike|hate|can't stand) (.+)", r"Avoid \1"),
        (r"(?:i|we)(?:'d| would)? (?:prefer|want|wanted|like|expect|expected) (?!to |it |you )(.+)", r"Give \1"),
        (r"we (always |never |don't )?use (.+)", r"\1use \2"),
    )
]


class Remark(Struct, frozen=True, gc=False):
    """One sentence. If it is no instruction, it is a complaint."""

    text: str
    is_instruction: bool
    # A complaint in a message may be about anything, so it only backs what others asked for.
    is_aside: bool = False


def remarks_of(run: Trajectory, transcript: Transcript | None, requests: Sequence[Message]) -> list[Remark]:
    results = " ".join(use.result.text[:_RESULT_CHARS] for use in transcript.uses if use.result) if transcript else ""
    results = " ".join(words_of(results[: 10 * _RESULT_CHARS])) if run.feedback or requests else ""
    found = [*_in_feedback(run), *(_in_messages(transcript, requests, results) if transcript else ())]
    # A user may paste what a tool said.
    own = (remark for remark in found if f" {' '.join(words_of(remark.text))} " not in f" {results} ")
    return sorted(dict.fromkeys(own), key=lambda remark: remark.is_aside)[:_MAX_REMARKS]


def _in_feedback(run: Trajectory) -> Iterator[Remark]:
    score = run.reward if run.outcome_score is None else run.outcome_score
    for feedback in run.feedback:
        value = score if feedback.value is None else feedback.value
        for sentence in _sentences(feedback.comment or ""):
            remark = _remark(sentence)
            if remark.is_instruction or _COMMENT_INSTRUCTION.match(sentence):
                # Beside full marks, "keep it up" is praise.
                if value != 1 or _OBJECTS.search(feedback.comment or ""):
                    yield Remark(remark.text, True)
            elif value != 1 and not _LIKING.search(sentence):
                is_low = value is not None and value < GOOD_SCORE
                if is_low or not NEGATIONS.isdisjoint(words_of(sentence)):
                    yield remark


def _in_messages(transcript: Transcript, requests: Sequence[Message], results: str) -> Iterator[Remark]:
    own, reply = {id(message) for message in requests}, None
    for message in (message for turn in transcript.main_turns for message in turn.messages):
        reply = message if message.role == "assistant" else reply
        if reply and id(message) in own:
            text = without_recalled(typed_text(message))[:_READ_CHARS].replace("\u2019", "'")
            objects = _OBJECTS.search(text) or (_POLITE.search(text) and "?" not in reply.text)
            for sentence in _sentences(text) if objects else ():
                remark = _remark(sentence)
                is_wish = re.match(r"(?i)i(?:'d)? (?!prefer|hate|dislike|don't like)|(?:\w+ )?needs? |where", sentence)
                is_general = _STANDING.match(sentence) or (
                    _BAN.match(sentence) and "please" in text and "?" not in reply.text
                )
                if is_general and not _is_looked_up(sentence, results):
                    yield Remark(sentence, True)
                elif not _is_about_data(remark.text, results):
                    yield remark if remark.is_instruction and not is_wish else Remark(sentence, False, is_aside=True)


def _is_about_data(text: str, results: str) -> bool:
    """Whether a remark is about this run's data, as "check that" is, or "use the gift card" if one was looked up."""
    if re.match(r"(?i)always|never", text):
        return False
    is_looked_up = _ONE_THING.search(text) and _is_looked_up(text, results)
    return bool(is_looked_up or re.search(r"\b(?:that|this|these|those)\b", text))


def _is_looked_up(text: str, results: str) -> bool:
    return any(f" {word} " in results for word in words_of(text)[1:] if word not in FUNCTION_WORDS | NEGATIONS)


def _sentences(text: str) -> Iterator[str]:
    text = _PASTED.sub("\n", without_recalled(text)[:_READ_CHARS]).replace("\u2019", "'")
    for piece in _SENTENCE_END.split(_ASIDE.sub("", text)):
        sentence = _TAIL.sub("", _LEAD.sub("", " ".join(piece.split())))
        if 0 < len(sentence.split()) <= _MAX_WORDS:
            yield sentence


def _remark(sentence: str) -> Remark:
    # The instruction may follow a comma, as in "Too long, keep it under 100 words".
    rest = _LEAD.sub("", re.split(r"[,:] ", sentence, maxsplit=1)[-1])
    for text in (sentence, rest):
        for pattern, template in _COMPLAINTS:
            if found := pattern.fullmatch(text[:1].lower() + text[1:]):
                return Remark(found.expand(template), True)
        if _INSTRUCTION.match(text):
            return Remark(text, True)
    return Remark(sentence, False)
