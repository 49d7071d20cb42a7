"""run(): the explicit start and end of one trajectory."""

import sys
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from types import FrameType
from typing import Any, Self

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span, SpanProcessor, TracerProvider

from otel_traj.capture import limits, recorder
from otel_traj.capture.guard import Guard, logger
from otel_traj.capture.recorder import Parent
from otel_traj.capture.runs import opt_out, streaming
from otel_traj.capture.runs.decorating import F, in_block
from otel_traj.capture.runs.labels import Labels, for_foreign_span
from otel_traj.capture.runs.pending import WaitingSteps, new_run_id
from otel_traj.capture.scope import Block, End, scope_now
from otel_traj.dialects import names, values
from otel_traj.dialects.genai_writer import Attributes, text_attributes
from otel_traj.document import trajectory_id
from otel_traj.jsontext import as_text, valid_text

_labelled: weakref.WeakSet[TracerProvider] = weakref.WeakSet()


@dataclass(frozen=True)
class _Arguments:
    agent_id: str | None
    task: str | None
    group: str | None
    conversation_id: str | None
    user_id: str | None
    tags: Iterable[str] | None
    attributes: Mapping[str, Any] | None
    capture: bool
    # Where it is not the `agent_id`.
    agent_name: str | None = None

    def span_attributes(self, content: bool) -> Attributes:
        written = text_attributes(
            {
                names.OPERATION: "invoke_agent",
                names.AGENT_ID: self.agent_id,
                names.AGENT_NAME: self.agent_name or self.agent_id,
                names.GROUP: self.group,
                names.CONVERSATION_ID: self.conversation_id,
                names.USER_ID: self.user_id,
            }
        )
        # A label that cannot be written must not cost the run its span.
        with Guard("writing a run's task"):
            if content and self.task is not None:
                written[names.TASK] = as_text(self.task)
        with Guard("writing a run's tags"):
            if self.tags:
                tags = [self.tags] if isinstance(self.tags, str) else self.tags
                written[names.TAGS] = [valid_text(str(tag)) for tag in tags]
        with Guard("writing a run's attributes"):
            if self.attributes:
                written[names.ATTRIBUTES] = as_text(dict(self.attributes))
        return written


class RunContext:
    """What `run()` returns: a context manager, sync or async, and a decorator."""

    def __init__(self, arguments: _Arguments) -> None:
        self._arguments = arguments
        self._run_id = new_run_id()
        self._entered = False
        self._opted_out = not arguments.capture
        self._blocks: list[Block | None] = []

    @property
    def trajectory_id(self) -> str:
        """The id under which this run is stored. A nested run is part of the outermost one, and has its id."""
        return trajectory_id(self._run_id)

    def reward(self, value: float) -> None:
        """Give the run a reward, inside its block or after it. The latest one counts."""
        self._evaluate(names.REWARD, value)

    def metric(self, name: str, value: float) -> None:
        """Record a named number for the run, inside its block or after it."""
        self._evaluate(f"{names.METRIC_PREFIX}{name}", value)

    def feedback(self, name: str, value: float | None = None, comment: str | None = None) -> None:
        """Record what someone thought of the run, inside its block or after it. It counts as an evaluation does."""
        with Guard("recording feedback"):
            number = None if value is None else values.number(value)
            if not name or (number is None and (value is not None or not comment)):
                logger.warning("Ignored feedback %r=%r. Give a name, and a finite number or a comment.", name, value)
                return
            # A comment is content.
            said = comment if recorder.active and recorder.active.content else None
            attributes = text_attributes({names.EVALUATION_NAME: name, names.EVALUATION_EXPLANATION: said})
            self._record(
                names.FEEDBACK, attributes if number is None else attributes | {names.EVALUATION_VALUE: number}
            )

    def __enter__(self) -> Self:
        block = None
        with Guard("starting a run"):
            block = self._start()
        self._blocks.append(block)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._exit(error, sys._getframe(1))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._exit(error, sys._getframe(1))

    def __call__(self, function: F) -> F:
        return in_block(function, lambda args, kwargs: RunContext(self._arguments).__enter__()._blocks[-1])

    def _exit(self, error: BaseException | None, caller: FrameType) -> None:
        if self._blocks and (block := self._blocks.pop()):
            streaming.note_exit(block, caller)
            block.end(error)

    def _start(self, *, takes_over: bool = False) -> Block:
        outer = scope_now()
        self._run_id = outer.run_id or (new_run_id() if self._entered else self._run_id)
        self._entered = True
        self._opted_out = outer.opted_out or not self._arguments.capture
        # A search for past runs keeps to the run's agent and user, also where nothing is recorded.
        owners = text_attributes({names.AGENT_ID: self._arguments.agent_id, names.USER_ID: self._arguments.user_id})
        if names.USER_ID in owners:
            outer = outer._replace(user_id=str(owners[names.USER_ID]))
        if self._opted_out or names.USER_ID in owners:
            # An opt-out and a user must reach a streaming body even without instrument().
            streaming.patch()
        if self._opted_out:
            return opt_out.opted_out_block(owners, outer._replace(run_id=self._run_id))
        if (active := recorder.active) is None:
            return opt_out.unrecorded_block(owners, outer)
        _label_foreign_spans(opt_out.joined)
        attributes = self._arguments.span_attributes(active.content)
        if outer.run_id is not None:
            attributes[names.RUN_NESTED] = True
        # A run directly under `otel-traj run --one-run` is that run's next part, and no sub-agent.
        if takes_over or (outer.run_id is not None and outer.block is None):
            attributes[names.RUN_TAKES_OVER] = True
        name = f"invoke_agent {attributes.get(names.AGENT_NAME, '')}".rstrip()
        scope = outer._replace(
            run_id=self._run_id,
            labels=Labels(attributes, outer.labels),
            waiting=outer.waiting if takes_over else WaitingSteps(),
            has_conversation_id=outer.has_conversation_id or names.CONVERSATION_ID in attributes,
        )
        return Block(active, name, attributes, scope)

    def _evaluate(self, name: str, value: float) -> None:
        with Guard("recording a reward or a metric"):
            if (number := values.number(value)) is None:
                logger.warning("Ignored %s=%r. Give a finite number.", name, value)
            else:
                self._record(valid_text(name), {valid_text(name): number})

    def _record(self, span_name: str, attributes: Attributes) -> None:
        if (active := recorder.active) is not None and not self._opted_out:
            block = self._blocks[-1] if self._blocks else None
            parent = block.scope.parent if block else Parent(run_id=self._run_id)
            active.end(active.start(span_name, attributes, parent, detached=block is None))


def run(
    *,
    agent_id: str | None = None,
    task: str | None = None,
    group: str | None = None,
    conversation_id: str | None = None,
    user_id: str | None = None,
    tags: Iterable[str] | None = None,
    attributes: Mapping[str, Any] | None = None,
    capture: bool = True,
) -> RunContext:
    """Mark one run of an agent, with `with`, `async with`, or as a decorator that makes each call a run.

    Inside another run it marks a sub-agent. Without `instrument()` it records nothing.
    With `capture=False` nothing inside it is recorded: no model call, tool, sub-agent or reward.
    """
    return RunContext(_Arguments(agent_id, task, group, conversation_id, user_id, tags, attributes, capture))


def start_invocation(name: Any, task: Any, conversation_id: Any, user_id: Any, *, sub_agent: bool) -> Block:
    """The run() that a framework's entry point stands for. Capture must be on."""
    outer = scope_now().block
    # A service's name that the user has set is the id of its runs, whatever the framework calls their agents.
    service = recorder.service_name()
    agent_id = name and (name if service.partition(":")[0] in ("unknown", "unknown_service") else service)
    arguments = _Arguments(
        agent_id or None, task or None, None, conversation_id or None, user_id or None, None, None, True, name or None
    )
    if outer is None or outer.tool_name or outer.ended:
        return RunContext(arguments)._start()
    sub_agent = sub_agent and outer.hooked is not None
    _lend_labels(arguments.span_attributes(outer.recorder.content), outer, sub_agent=sub_agent)
    if sub_agent:
        return RunContext(arguments)._start()
    block = RunContext(arguments)._start(takes_over=True)

    def pass_on_ending() -> None:
        """A run ends as its last agent did, but a workflow may recover from an agent's failure."""
        noted = block.noted
        if outer.hooked and noted:
            noted = End(stop_reason=noted.stop_reason) if noted.stop_reason else None
        outer.noted = noted

    block.on_end = pass_on_ending
    return block


def give_task(task: str) -> None:
    """For an invocation that learns its task after its start."""
    if (block := scope_now().block) and block.recorder.content:
        _lend_labels({names.TASK: as_text(task)}, block, sub_agent=False)


def _lend_labels(attributes: Attributes, outer: Block, *, sub_agent: bool) -> None:
    """A run that begins with an invocation takes from it the labels that it lacks. The workflows between take its task.

    The run needs its name this early because a search for past runs keeps to it.
    """
    for block in takewhile(lambda block: not block.tool_name, outer.with_outer()):
        if (labels := block.scope.labels) is None or labels.has_calls:
            return
        is_the_run = not block.hooked or block is block.scope.outermost
        offered = attributes.keys() if is_the_run and not sub_agent else attributes.keys() & {names.TASK}
        if lacking := {key: attributes[key] for key in offered - block.given}:
            block.given.update(lacking)
            limits.fit(lacking, limits.TOOL_TEXT_LIMIT_BYTES)
            block.span.set_attributes(lacking)
            labels.complete(lacking)
        if is_the_run:
            return


def _label_foreign_spans(provider: trace.TracerProvider | None) -> None:
    """On a provider that we joined, a run's model calls may all be another instrumentation's."""
    if isinstance(provider, trace.ProxyTracerProvider):
        provider = trace.get_tracer_provider()
    if isinstance(provider, TracerProvider) and provider not in _labelled:
        _labelled.add(provider)
        provider.add_span_processor(_Labeller())


class _Labeller(SpanProcessor):
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        scope = scope_now()
        if scope.labels is None or scope.outermost is None or not scope.outermost.recorder.joined:
            return
        with Guard("labelling a span"):
            root = scope.outermost.span
            is_ours = span.instrumentation_scope and span.instrumentation_scope.name == names.SCOPE
            if not is_ours and span.context.trace_id == root.get_span_context().trace_id:
                labels = for_foreign_span(*(getattr(each, "attributes", None) or {} for each in (root, scope.span)))
                span.set_attributes({name: labels[name] for name in labels.keys() - (span.attributes or {}).keys()})
