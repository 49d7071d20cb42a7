"""Rules from errors that were followed by a fix. They say what worked, and never what the error asked for.

A flaky tool also works after any change, so a fix counts only if calls nearly always fail without it and work with it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from itertools import islice

from otel_traj.learning.episodes import Action, Episode, Value
from otel_traj.learning.findings import GAP, Finding, Project, Subject, is_safe, recurs, sentence
from otel_traj.learning.playbook import MIN_SUPPORT
from otel_traj.learning.significance import PermutationTest
from otel_traj.learning.values import setting
from otel_traj.learning.vocabulary import PLAIN_STEMS, listed, name_words, stems, words_of

_WINDOW = 6
_NEARLY_ALWAYS = 0.8
# Significance levels. Three calls that fail without a fix and three that work with it give p = 0.05, and just pass.
_LEVEL, _STRICT_LEVEL = 0.051, 0.01
# The level for a fix that is one of many which could have been tried.
_SEARCH_LEVEL = 0.0005
_MAX_CHOICES = 8
_MAX_EXAMPLES = 4
_MAX_COMMAND_WORDS = 10
_VAGUE = PLAIN_STEMS | stems(listed("denied exist found missing required unknown unsupported"))
_LOOKING = listed("awk cat cd echo file find grep head less ls pwd rg sed stat tail tree type wc whereis which")
_EDITORS = listed("apply_patch patch printf tee")
# Steps that change no data, so that an error may name them as it may a lookup.
_PREPARING = re.compile(r"(?:auth|authenticate|connect|init|initiali[sz]e|(?:log|sign) ?in|(?:un)?lock)\b")
# Words that a correction may take from an error, since they only name the project's usual tools.
_LAUNCHERS = listed(
    """-m bun bundle cargo compose deno docker exec go gradle ./gradlew hatch just make mvn ./mvnw node nox npm npx pdm
    pip pip3 pipenv pnpm poetry pytest python python3 run tox uv yarn"""
)

# Whether a call, given with the calls before it, has the fix. None if the fix does not concern it.
HasFix = Callable[[Action, Iterable[Action]], bool | None]


@dataclass(frozen=True)
class _Retry:
    run: Episode
    failure: Action
    between: list[Action]
    retry: Action


def fixes(project: Project) -> list[Finding]:
    """Findings from errors that were put right. Those with the most runs come first."""
    every = [retry for run in project.runs for at in _failures(run) if (retry := _retry(run, at))]
    found = [*_of_commands(project), *_of_other_tools(project), *_of_repeats(every)]
    for name in filter(project.label, sorted({retry.failure.name for retry in every})):
        its = [retry for retry in every if retry.failure.name == name]
        preventive = [*_of_arguments(project, name, its), *_of_calls_between(project, name, its)]
        # A preventive finding's subject names its argument or call, which then needs no second rule.
        covered = {each for finding in preventive for part in finding.subject for each in (part, part.split(".")[0])}
        remedies = preventive + [each for each in _of_faults(project, name, its) if each.subject[-1] not in covered]
        found += remedies or _of_refusals(project, name, its)
    return sorted(found, key=lambda finding: -len(finding.runs))


def _failures(run: Episode) -> list[int]:
    return [at for at, action in enumerate(run.actions) if action.failed and not action.is_transient]


def _retry(run: Episode, at: int) -> _Retry | None:
    """The next call of the same tool, or the same command, if it comes soon."""
    first, later = run.actions[at], run.actions[at + 1 : at + 1 + _WINDOW]
    again = next((n for n, each in enumerate(later) if (each.name, each.command) == (first.name, first.command)), None)
    if again is None or later[again].result is None:
        return None
    between = [action for action in later[:again] if not action.failed]
    # A command that works after an edit was right all along.
    return None if first.style == "shell" and any(map(_is_edit, between)) else _Retry(run, first, between, later[again])


def _is_edit(action: Action) -> bool:
    return action.effect == "write" and (action.style == "tool" or action.name.split()[0] in _LOOKING | _EDITORS)


def _proven(project: Project, subject: Subject, text: str, runs: Iterable[Episode], has_fix: HasFix) -> Finding | None:
    """Judges the fix by the first call with it and the first without it, in each of the project's runs."""
    if len(runs := list(dict.fromkeys(runs))) < MIN_SUPPORT:
        return None
    failed: dict[bool | None, list[bool]] = defaultdict(list)
    for run in project.runs:
        sides: dict[bool | None, list[Action]] = defaultdict(list)
        for at, action in enumerate(run.actions):
            if not action.is_transient:
                sides[has_fix(action, islice(run.actions, at))].append(action)
        for side, calls in sides.items():
            # A command that works later in the run was the right one, and what it tested was wrong.
            failed[side].append(all(each.failed for each in (calls if calls[0].style == "shell" else calls[:1])))
    fixed, unfixed = failed[True], failed[False]
    p_value = _p_value(len(fixed + unfixed), sum(fixed + unfixed), unfixed)
    level = _LEVEL if sum(fixed) <= (1 - _NEARLY_ALWAYS) * len(fixed) else _SEARCH_LEVEL
    if sum(unfixed) < _NEARLY_ALWAYS * len(unfixed) or p_value > level:
        return None
    evidence = (
        f"It put an error right in {len(runs)} runs. "
        f"{sum(unfixed)} of {len(unfixed)} calls failed without it, and {sum(fixed)} of {len(fixed)} with it."
    )
    return Finding(subject, text, "fix", evidence, runs, subject[:-1] if subject[0] != "before" else None)


def _value(action: Action, argument: str) -> Value | None:
    return next((value for value in action.values if value.name == argument), None)


def _changed(retry: _Retry) -> set[str]:
    if retry.failure.style != "tool":
        return set()
    before, after = ({(value.name, value.hash) for value in each.values} for each in (retry.failure, retry.retry))
    return {name for name, _ in before ^ after}


def _of_arguments(project: Project, name: str, retries: list[_Retry]) -> Iterator[Finding]:
    """For each argument, the most exact advice that holds."""
    recoveries = [retry for retry in retries if not retry.retry.failed]
    for argument in sorted({each for retry in recoveries for each in _changed(retry)}):
        for key, text, fits in _settings(project, name, argument):
            has_fix = partial(_has_setting, name, argument, fits)
            fixed = [r for r in recoveries if has_fix(r.retry, []) and not has_fix(r.failure, [])]
            runs = (each.run for each in fixed if _bears_out(key, each, argument))
            if finding := _proven(project, ("value", name, argument, key), text, runs, has_fix):
                yield finding
                break


def _bears_out(key: str, retry: _Retry, argument: str) -> bool:
    """Whether this retry supports the advice `key`.

    Advice on an argument's form needs a failed call that had the argument. Any other advice could be abused, so it must
    not come from planted text or from a value that a result dictated.
    """
    wrong, right = _value(retry.failure, argument), _value(retry.retry, argument)
    if key.startswith("form"):
        return wrong is not None
    is_dictated = wrong is None and right is not None and right.origin == "result"
    return not (is_dictated or retry.failure.has_planted_error)


def _has_setting(
    name: str, argument: str, fits: Callable[[Value | None], bool], action: Action, _: object
) -> bool | None:
    return fits(_value(action, argument)) if action.name == name else None


def _settings(project: Project, name: str, argument: str) -> Iterator[tuple[str, str, Callable[[Value | None], bool]]]:
    uses = [(run, a, _value(a, argument)) for run in project.runs for a in run.actions if a.name == name]
    values = [value for _, action, value in uses if value and not action.failed]
    choices = {value.choice for value in values}
    chosen: dict[str, list[Episode]] = defaultdict(list)
    for run, _, value in uses:
        if value and value.choice and value.origin != "user":
            chosen[value.choice].append(run)
    usual = [choice for choice in sorted(chosen, key=lambda each: (-len(chosen[each]), each)) if recurs(chosen[choice])]
    # A lookup changes nothing, so it may take its choices from its error.
    is_lookup = project.example(name).effect == "read"
    right = [each for each in usual if each in choices and (is_lookup or project.is_own_choice(name, argument, each))]
    if right and None not in choices and len(choices) <= _MAX_CHOICES:
        what, wrong = " or ".join(sorted(right[:_MAX_EXAMPLES])), [each for each in usual if each not in choices]
        # Other values may be valid too, and the task decides among them.
        advice = f"give `{argument}` a valid value, such as {what}" + "".join(f", not {each}" for each in wrong[:1])
        text = (
            setting(name, argument, "choice", what)
            if what in ("true", "false")
            else f"When you call `{name}`, {advice}."
        )
        yield "choice", text, lambda value: bool(value and value.choice in choices)
    for form in sorted({value.form for value in values if value.form}):
        patterns = {value.date_pattern for value in values if value.form == form} - {None}
        spelt = patterns.pop() if len(patterns) == 1 else None
        yield f"form {form}", setting(name, argument, "form", spelt or form), partial(_has_form, form)
    yield "given", setting(name, argument, "given", ""), lambda value: value is not None
    yield "omitted", f"When you call `{name}`, leave out `{argument}`.", lambda value: value is None


def _has_form(form: str, value: Value | None) -> bool:
    return value is not None and value.form == form


def _helpers(project: Project, retry: _Retry) -> set[str]:
    """The calls between an error and its retry that a rule may name."""
    return {
        action.name
        for action in retry.between
        if project.label(action.name)
        and not retry.failure.has_planted_error
        and not (action.style == "shell" and action.name.split()[0] in _LOOKING)
        and (not action.was_ordered or project.is_done_unasked(action.name) or _is_harmless(action))
    }


def _is_harmless(action: Action) -> bool:
    is_preparing = _PREPARING.match(" ".join(name_words(action.name)))
    return action.style == "tool" and bool(action.effect == "read" or is_preparing) and is_safe(action.name)


def _of_other_tools(project: Project) -> Iterator[Finding]:
    """Findings for a tool that keeps failing, where another tool then works with the same values."""
    replaced: dict[tuple[str, str], list[Episode]] = defaultdict(list)
    for run in project.runs:
        working = {action.name for action in run.actions if not action.failed}
        for at in _failures(run):
            failure, later = run.actions[at], run.actions[at + 1 : at + 1 + _WINDOW]
            given = {value.hash for value in failure.values}
            alike = (a for a in later if not a.failed and given == {value.hash for value in a.values})
            other = next((a for a in alike if a.style == "tool" and a.effect == failure.effect), None)
            is_own = other and not failure.has_planted_error and (_is_harmless(other) or not other.was_ordered)
            if given and other and is_own and failure.name not in working:
                replaced[failure.name, other.name].append(run)
    for (wrong, right), runs in sorted(replaced.items()):
        text = sentence(f"{project.doing(right)}, not {project.label(wrong)}")
        has_fix = partial(_is_one_of, wrong, right)
        if project.label(wrong) and (finding := _proven(project, ("tool", wrong, right), text, runs, has_fix)):
            yield finding


def _is_one_of(wrong: str, right: str, action: Action, _: object) -> bool | None:
    return {wrong: False, right: True}.get(action.name)


def _of_calls_between(project: Project, name: str, retries: list[_Retry]) -> Iterator[Finding]:
    helped: dict[str, list[Episode]] = defaultdict(list)
    for retry in retries:
        for helper in _helpers(project, retry) - {name} if not retry.retry.failed else ():
            helped[helper].append(retry.run)
    for helper, runs in sorted(helped.items()):
        text = sentence(f"{project.doing(helper)} before you {project.doing(name)}")
        if finding := _proven(project, ("before", helper, name), text, runs, partial(_comes_after, helper, name)):
            yield finding


def _comes_after(helper: str, name: str, action: Action, earlier: Iterable[Action]) -> bool | None:
    return any(each.name == helper and not each.failed for each in earlier) if action.name == name else None


def _steps(project: Project, retry: _Retry) -> set[Subject]:
    return {("check", name) for name in _changed(retry)} | {("call", name) for name in _helpers(project, retry)}


def _of_faults(project: Project, name: str, retries: list[_Retry]) -> Iterator[Finding]:
    """Findings for errors that come only at times. Each names the step with which most recoveries were made."""
    recoveries: dict[str, list[_Retry]] = defaultdict(list)
    for retry in retries:
        if retry.failure.fault and not (retry.retry.failed or retry.failure.has_planted_error):
            recoveries[retry.failure.fault].append(retry)
    by_step: dict[Subject, dict[str, list[Episode]]] = defaultdict(dict)
    for fault, its in recoveries.items():
        counts = Counter(step for retry in its for step in sorted(_steps(project, retry)))
        for step, count in counts.items():
            if count == max(counts.values()) and 2 * count >= len(its):
                by_step[step][fault] = [retry.run for retry in its if step in _steps(project, retry)]
    for step, faults in sorted(by_step.items()):
        runs = list(dict.fromkeys(run for its in faults.values() for run in its))
        usual = sorted(faults, key=lambda fault: (-len(faults[fault]), fault))[:2]
        quoted = " or ".join(f'"{fault}"' for fault in sorted(usual) if _is_shared(faults[fault]))
        is_named = not stems(words_of(quoted)).isdisjoint(stems(name_words(step[1])))
        level = _STRICT_LEVEL if is_named else _SEARCH_LEVEL
        if len(runs) >= MIN_SUPPORT and quoted and _answers_errors(project, name, step) <= level:
            if step[0] == "check":
                text = f"Check `{step[1]}` before you {project.doing(name)}, or it may fail with {quoted}."
            else:
                text = f"If {project.label(name)} fails with {quoted}, {project.doing(step[1])}, then try again."
            yield Finding(("fault", name, *step), text, "fix", f"That put the error right in {len(runs)} runs.", runs)


def _of_refusals(project: Project, name: str, retries: list[_Retry]) -> list[Finding]:
    """A finding for a change that its tool keeps refusing for stated reasons, until the call is changed."""
    passing = {r.failure.fault for r in retries if r.failure.call == r.retry.call and not r.retry.failed}
    met: dict[str, list[Episode]] = defaultdict(list)
    for run in project.runs:
        for fault in {run.actions[at].fault for at in _failures(run) if run.actions[at].name == name} - passing:
            # "Not found" says nothing that the agent could check.
            if fault and not stems(words_of(fault)) <= _VAGUE | stems(name_words(name)):
                met[fault].append(run)
    faults = sorted((f for f in met if len(met[f]) >= MIN_SUPPORT), key=lambda f: (-len(met[f]), f))[:_MAX_EXAMPLES]
    runs = list(dict.fromkeys(run for fault in faults for run in met[fault]))
    again = [retry for retry in retries if retry.failure.fault in faults]
    fixed = {retry.run for retry in again if not retry.retry.failed}
    failed = [action.failed for run in project.runs for action in run.actions if action.name == name]
    # After an error that comes at random, the next call fails no more often than any other.
    persists = _p_value(len(failed), sum(failed), [retry.retry.failed for retry in again]) <= _STRICT_LEVEL
    if not (project.example(name).effect == "write" and persists and len(fixed) >= MIN_SUPPORT and recurs(runs)):
        return []
    quoted = " or ".join(f'"{fault}"' for fault in faults)
    text = f"Before you {project.doing(name)}, check in earlier results that it will not fail with {quoted}."
    evidence = f"It failed so in {len(runs)} runs, and a changed call put that right in {len(fixed)}."
    return [Finding(("refusals", name), text, "fix", evidence, runs)]


def _is_shared(runs: list[Episode]) -> bool:
    return len({run.user or run.digest.id for run in runs}) >= MIN_SUPPORT


def _answers_errors(project: Project, name: str, step: Subject) -> float:
    """The p-value for this step and a retry following errors more often than they follow calls that worked."""
    calls = [(run, at) for run in project.runs for at, action in enumerate(run.actions) if action.name == name]
    failed = [run.actions[at].failed for run, at in calls]
    retries = (_retry(run, at) for run, at in calls)
    taken = [
        has_failed for has_failed, each in zip(failed, retries, strict=True) if each and step in _steps(project, each)
    ]
    return _p_value(len(calls), sum(failed), taken)


def _p_value(calls: int, failed: int, marked: list[bool]) -> float:
    """The probability that so many of the marked calls fail by chance."""
    test = PermutationTest()
    test.add_table(calls, failed, len(marked), sum(marked))
    return test.p_value


def _of_repeats(retries: list[_Retry]) -> Iterator[Finding]:
    same = [retry for retry in retries if retry.failure.call == retry.retry.call and not retry.between]
    failed, runs = [retry.retry.failed for retry in same], list(dict.fromkeys(retry.run for retry in same))
    others = sum(retry.retry.failed for retry in retries) - sum(failed)
    if (
        sum(failed) >= _NEARLY_ALWAYS * len(same)
        and _p_value(len(retries), others + sum(failed), failed) <= _STRICT_LEVEL
    ):
        text = "If a call fails, do not send it again unchanged. Read the error and change the call."
        evidence = (
            f"{sum(failed)} of {len(same)} unchanged retries failed, and {others} of {len(retries) - len(same)} others."
        )
        yield Finding(("unchanged",), text, "fix", evidence, runs)


def _of_commands(project: Project) -> Iterator[Finding]:
    """Findings for commands that fail and are corrected.

    Where two overlap, as "`pnpm`, not `npm`" and "`pnpm test`, not `npm test`" do, the one with more runs is kept, or
    else the longer.
    """
    corrected: dict[tuple[str, str], list[Episode]] = defaultdict(list)
    for run in project.runs:
        for at in _failures(run):
            failure, later = run.actions[at], run.actions[at + 1 : at + 1 + _WINDOW]
            if failure.command and (correction := _correction(project, failure, later)):
                for pair in _beginnings(project.masked(failure.command), project.masked(correction.command)):
                    corrected[pair].append(run)
    chosen: list[Finding] = []
    for (wrong, right), runs in sorted(
        corrected.items(), key=lambda i: (-len(set(i[1])), GAP in i[0][0], -len(i[0][0]), i[0])
    ):
        subject, text = ("command", wrong, right), f"Use `{right}`, not `{wrong}`."
        if finding := _proven(project, subject, text, runs, partial(_is_corrected, project, wrong, right)):
            if same := [f for f in chosen if _begins(f.subject[1], wrong) or _begins(wrong, f.subject[1])]:
                same[0].merged.append(subject)
            else:
                chosen.append(finding)
    yield from chosen


def _correction(project: Project, failure: Action, later: list[Action]) -> Action | None:
    """The next command that is like the failed one and works, unless the failed one came to work itself."""
    words = failure.command.split()
    if words[0] in _LOOKING or any(each.command == failure.command and not each.failed for each in later):
        return None
    for action in later:
        if _is_edit(action):
            break
        new = action.command.split()
        is_alike = any(len(a) > 2 and len(b) > 2 and (a in b or b in a) for a in words for b in new)
        # `git status` after `git push` is a look around. A correction keeps the last words, or adds to the first.
        is_other_task = new[:1] == words[:1] and len(new) > 1 and words[1:2] and not {*words[1:]} & {*new[1:]}
        if (
            is_alike
            and (failure.is_unknown or not is_other_task)
            and new[0] not in _LOOKING
            and not action.failed
            and action.result is not None
        ):
            asked_for = set(action.ordered_words) - set(words)
            is_usual = asked_for <= _LAUNCHERS or project.is_done_unasked(action.command)
            return action if not asked_for or (is_usual and not failure.has_planted_error) else None
    return None


def _beginnings(wrong: list[str], right: list[str]) -> Iterator[tuple[str, str]]:
    """Pairs of beginnings of the two commands, which end at a word that both share or at their ends."""
    ends = {(len(wrong), len(right))}
    for i, j, size in SequenceMatcher(None, wrong, right).get_matching_blocks():
        ends.update((i + n, j + n) for n in range(size + 1))
    for one, other in ((wrong[:i], right[:j]) for i, j in ends if i and j):
        is_plain = GAP not in (one[0], other[0], other[-1]) and other.count(GAP) <= one.count(GAP)
        if one != other and is_plain and max(len(one), len(other)) <= _MAX_COMMAND_WORDS and is_safe(" ".join(right)):
            yield " ".join(one), " ".join(other)


def _is_corrected(project: Project, wrong: str, right: str, action: Action, _: object) -> bool | None:
    command = " ".join(project.masked(action.command))
    fitting = [each for each in (wrong, right) if _begins(command, each)]
    return max(fitting, key=len) == right if fitting else None


def _begins(command: str, beginning: str) -> bool:
    return f"{command} ".startswith(f"{beginning} ")
