"""Coding agents' session files, compared with what a scripted model received, and recordings of both.

A recording is one JSON file: the session files by their path in the home folder, the model calls, and the tasks.
Only short texts are kept in it, since the long ones are the product's own prompts.
"""

import json
import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from otel_traj.document import Media, prompts, read_data
from otel_traj.jsontext import parsed
from otel_traj.providers.endpoints import format_for

RECORDINGS = Path(__file__).parents[1] / "recordings/sessions"
LEFT_OUT = "(left out)"
LONGEST_KEPT = 160
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def call_of(request, answer):
    """One exchange as plain data. None if it is no model call, or if it failed."""
    path = urlsplit(request.path).path
    if answer.status != 200 or not (wire := format_for(path)) or not (asked := wire.read_request(path, request.json)):
        return None
    body = b"".join(chunk for chunk in answer.chunks if isinstance(chunk, bytes))
    reply = wire.read_stream(body) if asked.stream else wire.read_reply(json.loads(body))
    return _call(asked.messages, reply.choices[0], reply.usage) | {"tools": [tool.name for tool in asked.tools or []]}


def _call(prompt, reply, usage):
    tokens = [getattr(usage, name) or 0 for name in TOKENS]
    return {"prompt": list(map(_message, prompt)), "reply": _message(reply), "tokens": tokens}


def _message(message):
    calls = [[call.function.name, parsed(call.function.arguments)] for call in message.tool_calls]
    files = [part.sha256 for part in message.content if isinstance(part, Media)]
    return {"role": message.role, "text": message.text, "calls": calls, "files": files}


def compare(runs, calls, tasks):
    """The runs have these tasks, and one turn for each call. Replies must differ from each other.

    An `exact` turn has the prompt that was sent. Another may lack system and user messages, or part of a text.
    """
    runs = sorted(runs, key=lambda run: run.data["metadata"]["start_time"])
    assert [run.task for run in runs] == tasks
    by_reply = {_key(call["reply"]): call for call in calls}
    turns = [(turn, prompt) for run in runs for turn, prompt in prompts(read_data(run.data)) if turn.reply]
    found = Counter(_key(_message(turn.reply)) for turn, _ in turns)
    assert found == Counter(_key(call["reply"]) for call in calls)
    for turn, prompt in turns:
        ours = _call(prompt, turn.reply, turn)
        sent = by_reply[_key(ours["reply"])]
        assert ours["tokens"] == sent["tokens"], ours["reply"]
        if turn.fidelity == "exact":
            assert len(ours["prompt"]) == len(sent["prompt"]), (ours["prompt"], sent["prompt"])
            for one, other in zip(ours["prompt"], sent["prompt"], strict=True):
                assert one == other | ({"text": one["text"]} if LEFT_OUT in other["text"] else {})
        else:
            _compare_reconstructed(ours["prompt"], sent["prompt"])
    assert sum(run.data["metadata"]["total_tokens"] or 0 for run in runs) == sum(sum(c["tokens"][:2]) for c in calls)


def _key(message):
    return json.dumps(message, sort_keys=True)


def _compare_reconstructed(ours, sent):
    def is_part_of(one, other):
        has_text = LEFT_OUT in other["text"] or one["text"].strip() in other["text"]
        return has_text and (one["role"], one["calls"]) == (other["role"], other["calls"])

    def exchanged(messages):
        return [message for message in messages if message["role"] in ("assistant", "tool")]

    assert len(exchanged(ours)) == len(exchanged(sent)), (exchanged(ours), exchanged(sent))
    for one, other in zip(exchanged(ours), exchanged(sent), strict=True):
        assert is_part_of(one, other), (one, other)
    for one in ours:
        assert any(is_part_of(one, other) for other in sent), (one, sent)


def save(name, home, paths, calls, tasks, trim):
    """`trim` takes each record of the files, and returns it without prompts that are short or many.

    For a line it may return a list of lines instead.
    """

    def kept(record):
        return _shortened(trim(record))

    files = {str(path.relative_to(home)): _contents(path, kept) for path in paths}
    calls = [{key: _shortened(call[key]) for key in ("prompt", "reply", "tokens")} for call in calls]
    text = json.dumps({"tasks": tasks, "calls": calls, "files": files}, separators=(",", ":"))
    for path in (str(home), re.sub(r"[^a-zA-Z0-9]", "-", str(home)), str(home).replace("/", "-")):
        text = text.replace(path, "/home/user" if "/" in path else "-home-user")
    RECORDINGS.mkdir(exist_ok=True)
    (RECORDINGS / f"{name}.json").write_text(text + "\n")


def _contents(path, kept):
    if path.suffix == ".jsonl":
        lines = (kept(json.loads(line)) for line in path.read_text().splitlines())
        return [line for each in lines for line in (each if isinstance(each, list) else [each])]
    if path.suffix == ".json":
        return kept(json.loads(path.read_text()))
    if path.suffix != ".db":
        return _shortened(path.read_text())

    def cell(value):
        return json.dumps(kept(json.loads(value))) if isinstance(value, str) and value[:1] == "{" else kept(value)

    with closing(sqlite3.connect(path)) as database:
        tables = database.execute("select name, sql from sqlite_master where type = 'table'").fetchall()
        rows = {name: database.execute(f'select * from "{name}"').fetchall() for name, _ in tables}
    return {
        name: {"sql": sql, "rows": [list(map(cell, row)) for row in rows[name]]}
        for name, sql in tables
        if rows[name] and not name.startswith(("sqlite_", "_"))
    }


def _shortened(value):
    """A long text keeps its outer tags, by which readers tell what it is."""
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_shortened, value))
    if not isinstance(value, str) or len(value) <= LONGEST_KEPT:
        return value
    tag = re.match(r"\s*<([\w -]+)>", value)
    return f"<{tag[1]}>{LEFT_OUT}</{tag[1]}>" if tag else LEFT_OUT


def restore(name, home):
    """Writes a recording's files into `home`, and returns the recording."""
    recording = json.loads((RECORDINGS / f"{name}.json").read_text())
    for relative, contents in recording["files"].items():
        path = home / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".jsonl":
            path.write_text("".join(json.dumps(record) + "\n" for record in contents))
        elif path.suffix != ".db":
            path.write_text(json.dumps(contents, indent=1) if path.suffix == ".json" else contents)
        else:
            with closing(sqlite3.connect(path)) as database, database:
                for table, held in contents.items():
                    database.execute(held["sql"])
                    marks = ",".join("?" * len(held["rows"][0]))
                    database.executemany(f'insert into "{table}" values ({marks})', held["rows"])
    return recording
