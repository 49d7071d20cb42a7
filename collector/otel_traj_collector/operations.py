"""What a caller can do with stored runs. The REST API, the pages and MCP only translate to and from these."""

import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

from msgspec import UNSET, Struct, structs

from otel_traj import jsontext
from otel_traj.assembly.erasure import Subject
from otel_traj.background import Processor
from otel_traj.background.assembly import Assembler
from otel_traj.background.trials import remove_erased_support
from otel_traj.document import Feedback, Trajectory, format_time
from otel_traj.errors import Error, NotFoundError
from otel_traj.formats.exporters.exporting import PAGE_SIZE, Export, each_once
from otel_traj.formats.exporters.registry import Split
from otel_traj.judge.limits import CapReachedError
from otel_traj.judge.ranking import Ranking, group_members
from otel_traj.judge.settings import NO_JUDGE
from otel_traj.llm.chat import LlmError
from otel_traj.recall.selection import Chooser, Recalled
from otel_traj.search.ranking import Hit, Match, Matches, Searcher, SearchResult
from otel_traj.store import media
from otel_traj.store.db.database import Database
from otel_traj.store.erasure import deletion
from otel_traj.store.erasure.deletion import Erased, Eraser
from otel_traj.store.records import uploads
from otel_traj.store.records.conversations import Conversation, Conversations, ListedConversation
from otel_traj.store.records.feedback import FeedbackStore
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.imports import Fate, import_records, store_id
from otel_traj.store.records.listing import Listing
from otel_traj.store.records.prefixes import IdMatches, ids_named_by, match_ids
from otel_traj.store.records.trajectories import Records
from otel_traj.store.stats import Stats, compute_stats
from otel_traj_collector.failures import Analysis, Failures, Queued, state_tools_with
from otel_traj_collector.http.inputs import Changes, Erasure, FailureQuery, NewFeedback, Page, Pruning
from otel_traj_collector.http.replies import Refusal, internal_error
from otel_traj_collector.playbooks import Playbooks
from otel_traj_collector.settings.service import Settings

# Pruning, erasing and waiting start no new batch after this long, to fit proxies' time-outs and a shutdown's grace.
_WORK_S = 5.0
_CHUNK_BYTES = 2**18
_MAX_SILENCE_S = 5


class Pruned(Struct):
    """How many runs went, or would go. With `more`, time ran out: send the same request again."""

    pruned: int
    dry_run: bool
    more: bool = False


class Waited(Struct):
    """Without `stored`, time ran out: send the same request again."""

    stored: bool


@dataclass(frozen=True)
class Operations:
    """On the runs of one organisation, for which any `filters` must be made. Every method blocks.

    Text from the caller is redacted here, before it is stored or reaches an embedding model.
    """

    organization_id: str
    database: Database
    records: Records
    assembler: Assembler
    processor: Processor
    searcher: Searcher
    settings: Settings

    @property
    def playbooks(self) -> Playbooks:
        return Playbooks(self.organization_id, self.database, self.settings.redactor, self.processor.judge)

    def get(self, trajectory_id: str) -> Trajectory:
        return self.records.get(self.organization_id, trajectory_id)

    def outline(self, trajectory_id: str) -> Trajectory:
        """The run with only the first characters of each large file, for a reader that needs no bytes."""
        return self.records.get(self.organization_id, trajectory_id, media.with_heads)

    def file(self, trajectory_id: str, sha256: str) -> tuple[Any, bytes]:
        return self.records.file(self.organization_id, trajectory_id, sha256)

    def conversations(self, filters: Filters, *, limit: int, after: str | None) -> list[ListedConversation]:
        return Conversations(self.database).newest(filters, limit=limit, after=after)

    def conversation(self, conversation_id: str, *, limit: int, offset: int, around: str | None = None) -> Conversation:
        conversations = Conversations(self.database)
        return conversations.get(self.organization_id, conversation_id, limit=limit, offset=offset, around=around)

    def newest(self, page: Page) -> Iterator[Trajectory]:
        filters = page.filters(self.organization_id)
        return self.records.page(
            filters, limit=page.limit, after=page.after, after_time=page.position(), include_data=page.include_data
        )

    def matching(self, filters: Filters) -> Iterator[Trajectory]:
        """Every run, newest first. The first page is read at once, so that an outage raises before a reply begins."""
        return each_once(self.records.every(filters, PAGE_SIZE))

    def existing(self, trajectory_ids: Iterable[str]) -> Iterator[Trajectory]:
        """These runs, but for any that has been deleted since."""
        for trajectory_id in trajectory_ids:
            with suppress(NotFoundError):
                yield self.get(trajectory_id)

    def match_ids(self, prefix: str) -> IdMatches:
        return match_ids(self.database, self.organization_id, prefix)

    def wait(self) -> Waited:
        return Waited(self.assembler.drain(_WORK_S, self.organization_id))

    def stats(self, filters: Filters, by: str | None = None) -> Stats:
        return compute_stats(self.database, filters, by)

    def failures(self, filters: Filters, asked: FailureQuery) -> Failures:
        """The filters in `asked` are not read."""
        return self._analysis(filters, asked).failures(self.processor)

    def explain_failures(self, filters: Filters, asked: FailureQuery) -> Queued:
        """Has the judge work through the unexplained runs in the background."""
        if not self.processor.has_judge:
            raise Refusal(409, NO_JUDGE)
        return self._analysis(filters, asked).ask_judge()

    def search(self, query: str, filters: Filters, *, limit: int, include_data: bool | None) -> SearchResult:
        """A run whose id or run id is the query comes first. An empty result says why in its notice."""
        found = self.searcher.search(self._redacted(query), filters, limit=limit, include_data=include_data)
        by_id = replace(filters, ids=ids_named_by(self.database, self.organization_id, query))
        named = {run.id: Hit(run, 1.0) for run in self.records.page(by_id, limit=limit, include_data=include_data)}
        hits = [*named.values(), *(hit for hit in found.results if hit.trajectory.id not in named)]
        return self.searcher.explained(structs.replace(found, results=hits[:limit]), filters)

    def matches(self, query: str, filters: Filters, *, limit: int) -> Matches:
        """Like `search`, with only the related runs, and why each is."""
        found = self.searcher.matches(self._redacted(query), filters, limit=limit)
        by_id = replace(filters, ids=ids_named_by(self.database, self.organization_id, query))
        runs = Listing(self.database).newest(by_id, limit=limit)
        if not (named := {run.id: Match(run.id, 1.0, [], is_close=False, is_named=True) for run in runs}):
            return found
        others = [match for match in found.results if match.id not in named]
        return Matches([*named.values(), *others][:limit], found.mode, found.notice if others else None)

    def similar(
        self, run: Trajectory, filters: Filters, *, limit: int, include_data: bool | None, explain: bool = True
    ) -> SearchResult:
        found = self.searcher.similar(run, filters, limit=limit, include_data=include_data)
        return self.searcher.explained(found, filters, like=run.id) if explain else found

    def recall(self, query: str, filters: Filters, *, audience: str | None, limit: int, max_tokens: int) -> Recalled:
        chooser = Chooser(self.searcher, self.records)
        return chooser.recall(self._redacted(query), filters, audience=audience, limit=limit, max_tokens=max_tokens)

    def create(self, agent_id: str, data: dict[str, Any]) -> Trajectory:
        redactor = self.settings.redactor
        record = self.records.create(self.organization_id, redactor.field("agent_id", agent_id), redactor.data(data))
        self.processor.wake()
        return record

    def add(self, records: list[Trajectory]) -> Counter[Fate]:
        """Imports whole records. Counts those that were `added`, already `known`, and `deleted` earlier."""
        settings = self.settings
        counts = import_records(self.database, self.organization_id, records, settings.reward_range, settings.redactor)
        self.processor.wake()
        return counts

    def store_id(self) -> str:
        return store_id(self.database, self.organization_id)

    def upload(self, upload_id: str, files: list[str]) -> list[str]:
        """Holds files for a record that is yet to be added. Returns what stands for each as its `data`."""
        return uploads.add(self.database, self.organization_id, upload_id, files, self.settings.redactor)

    def check_upload(self, upload_id: str, record: Trajectory) -> None:
        uploads.check(self.database, self.organization_id, upload_id, record.data or {})

    def end_upload(self, upload_id: str) -> None:
        uploads.release(self.database, self.organization_id, upload_id)

    def update(self, trajectory_id: str, changes: Changes) -> Trajectory:
        values, redactor = structs.asdict(changes), self.settings.redactor
        if isinstance(changes.data, dict):
            values["data"] = redactor.data(changes.data)
        if isinstance(changes.tags, list):
            values["tags"] = redactor.field("tags", changes.tags)
        record = self.records.update(self.organization_id, trajectory_id, **values)
        self.processor.wake()
        return record

    def reward(self, trajectory_id: str, reward: float) -> Trajectory | None:
        """None if the run has not arrived. The reward is then kept for it."""
        return self.records.reward(self.organization_id, trajectory_id, reward)

    def feedback(self, asked: NewFeedback) -> bool:
        """False if its run has not arrived. The feedback is then kept for it."""
        given = Feedback(
            name=asked.name,
            value=None if asked.value is None else float(asked.value),
            comment=asked.comment or None,
            response_id=asked.response_id,
            conversation_id=asked.conversation_id,
            created_at=format_time(time.time_ns()),
        )
        given = self.settings.redactor.field("", given)
        with self.database.transaction() as connection:
            store = FeedbackStore(connection, self.organization_id, self.settings.reward_range)
            if (fate := store.give(given, asked.trajectory_id)) == "deleted":
                raise NotFoundError("That run has been deleted, so the feedback was not kept.")
        return fate == "attached"

    def process(self, trajectory_id: str) -> Trajectory:
        self.processor.process(self.organization_id, trajectory_id)
        return self.get(trajectory_id)

    def rank(self, ids: list[str] | None, *, group: str | None, agent_id: str | None) -> Ranking:
        """Ranks the runs with these ids, or else those of the group."""
        if not self.processor.has_judge:
            raise Refusal(409, NO_JUDGE)
        if ids is None:
            ids = group_members(self.database, Filters(self.organization_id, agent_id=agent_id, group=group))
        try:
            return self.processor.rank(self.organization_id, ids)
        except CapReachedError as error:
            raise Refusal(429, str(error)) from None
        except LlmError as error:
            raise Refusal(502, str(error)) from None

    def delete(self, trajectory_id: str) -> None:
        self.records.delete(self.organization_id, trajectory_id)
        remove_erased_support(self.database)

    def prune(self, asked: Pruning) -> Pruned:
        filters = asked.filters(self.organization_id)
        rules = deletion.RetentionRules(asked.older_than_s, asked.keep, asked.below_score)
        if asked.dry_run:
            return Pruned(deletion.count_prunable(self.database, filters, rules), dry_run=True)
        deadline, total = time.monotonic() + _WORK_S, 0
        for deleted in deletion.prune(self.database, filters, rules):
            total += deleted
            if time.monotonic() > deadline:
                return Pruned(total, dry_run=False, more=True)
        remove_erased_support(self.database)
        return Pruned(total, dry_run=False)

    def erase(self, asked: Erasure) -> Erased:
        eraser, deadline = Eraser(self.database, self.organization_id), time.monotonic() + _WORK_S
        if asked.ids:
            erased = eraser.by_ids(asked.ids, asked.resume, deadline)
        elif asked.user_id:
            erased = eraser.by_subject(Subject("user_id", asked.user_id), asked.resume, deadline)
        else:
            erased = eraser.by_subject(Subject("conversation_id", asked.conversation_id or ""), asked.resume, deadline)
        remove_erased_support(self.database)
        return erased

    def _analysis(self, filters: Filters, asked: FailureQuery) -> Analysis:
        state_tools = state_tools_with(asked.state_tools)
        filters = filters if asked.for_user is UNSET else replace(filters, visible_to=asked.for_user)
        return Analysis(self.database, filters, asked.sample, state_tools)

    def _redacted(self, query: str) -> str:
        return self.settings.redactor.text(jsontext.plain_text(query))


def export_stream(
    export: Export, runs: Iterable[Trajectory], *, split: Split = "train", with_report: bool = False
) -> Generator[bytes, None, None]:
    """JSON Lines, in chunks to send. With `with_report`, a last line has the counts, or the error."""
    pieces = _of_split(export, runs, split)
    chunk: list[bytes] = []
    size_bytes, sent_at = 0, time.monotonic()
    with closing(_then_report(export, pieces) if with_report else pieces) as output:
        for piece in output:
            chunk += [piece] if piece else []
            size_bytes += len(piece)
            if size_bytes >= _CHUNK_BYTES or time.monotonic() - sent_at > _MAX_SILENCE_S:
                # JSON ignores a space, and it keeps the reader and any proxy from timing out.
                yield b"".join(chunk) or b" "
                chunk, size_bytes, sent_at = [], 0, time.monotonic()
    if chunk:
        yield b"".join(chunk)


def _of_split(export: Export, runs: Iterable[Trajectory], wanted: Split) -> Generator[bytes, None, None]:
    with closing(export.pieces(runs)) as pieces:
        for split, piece in pieces:
            yield piece if split == wanted else b""


def _then_report(export: Export, pieces: Generator[bytes, None, None]) -> Generator[bytes, None, None]:
    last = b"\n"
    try:
        with closing(pieces):
            for piece in pieces:
                last = piece or last
                yield piece
        report = {"complete": True, **structs.asdict(export.report)}
    except Exception as error:
        reason = str(error) if isinstance(error, Error) else internal_error("An export", error).detail
        report = {"complete": False, "error": reason}
    yield (b"" if last.endswith(b"\n") else b"\n") + jsontext.dumps({"export": report}) + b"\n"
