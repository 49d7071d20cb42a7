"""A data analyst with a small SQLite database. It is rewarded if its answer has the value of a reference query."""

import re
import sqlite3
import time
from contextlib import closing
from functools import partial
from typing import Any

import otel_traj
from otel_traj_collector.demo.agent import Model
from otel_traj_collector.demo.model import CONTEXT_OVERFLOW, Script, call, cut_off, say
from otel_traj_collector.demo.task import Task, World

_SCHEMA = "CREATE TABLE sales (customer TEXT, country TEXT, month TEXT, total INTEGER, cancelled INTEGER)"
_SALES = [
    ("Ada", "Norway", "January", 120, 0),
    ("Bo", "Japan", "January", 300, 1),
    ("Cy", "Brazil", "February", 90, 0),
    ("Ada", "Norway", "March", 210, 0),
    ("Di", "Japan", "March", 150, 0),
    ("Cy", "Brazil", "March", 400, 1),
    ("Eve", "Brazil", "March", 60, 0),
]
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
_QUERY_TIMEOUT_S = 5


def _rows(query: str) -> list[Any]:
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(_SCHEMA)
        database.executemany("INSERT INTO sales VALUES (?, ?, ?, ?, ?)", _SALES)
        # With --model, a real model writes the query: it may only read, and not for long.
        database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY)
        deadline = time.monotonic() + _QUERY_TIMEOUT_S
        database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        return database.execute(query).fetchmany(50)


@otel_traj.tool
def describe_tables() -> str:
    """The database's tables and columns."""
    return _SCHEMA


@otel_traj.tool
def run_sql(query: str) -> list[Any]:
    """Run one SQLite SELECT statement and return its rows."""
    return _rows(query)


def _warehouse(reference: str, _model: Model) -> World:
    ((value,),) = _rows(reference)
    return World((describe_tables, run_sql), lambda answer: float(str(value) in re.findall(r"\w+", answer)))


def _task(group: str, request: str, reference: str, *scripts: Script) -> Task:
    return Task(
        agent_id="analyst",
        instructions="Answer from the sales database, in one sentence, with numbers in digits. "
        "Cancelled sales don't count.",
        group=group,
        request=request,
        new_world=partial(_warehouse, reference),
        scripts=scripts,
    )


_MARCH = "SELECT sum(total) FROM sales WHERE month = 'March' AND NOT cancelled"
_BEST_COUNTRY = "SELECT country FROM sales WHERE NOT cancelled GROUP BY 1 ORDER BY sum(total) DESC LIMIT 1"
_CUSTOMERS = "SELECT count(DISTINCT customer) FROM sales WHERE NOT cancelled"

TASKS = [
    _task(
        "march-revenue",
        "What was our revenue in March?",
        _MARCH,
        [
            call("run_sql", query="SELECT sum(revenue) FROM sales WHERE month = 'March'"),
            call("describe_tables"),
            call("run_sql", query=_MARCH),
            say("Revenue in March was 420, without the cancelled sale."),
        ],
        [
            call("describe_tables"),
            call("run_sql", query="SELECT sum(total) FROM sales WHERE month = 'March'"),
            say("Revenue in March was 820."),
        ],
        [
            call("run_sql", query="SELECT * FROM sales"),
            cut_off("Let me go through the rows one by one. The first is from January, so it is out. The second is"),
        ],
    ),
    _task(
        "best-country",
        "Which country brings in the most money?",
        _BEST_COUNTRY,
        [call("describe_tables"), call("run_sql", query=_BEST_COUNTRY), say("Norway brings in the most.")],
        [
            call("run_sql", query="SELECT country, sum(total) FROM sales GROUP BY 1 ORDER BY 2 DESC"),
            say("Brazil leads, with 550."),
        ],
        [call("run_sql", query="SELECT * FROM sales a, sales b"), CONTEXT_OVERFLOW],
    ),
    _task(
        "customer-count",
        "How many different customers have bought from us?",
        _CUSTOMERS,
        [call("describe_tables"), call("run_sql", query=_CUSTOMERS), say("4 customers have bought from us.")],
        [call("run_sql", query="SELECT count(*) FROM sales"), say("We have had 7 customers.")],
        [
            call("run_sql", query="SELECT count(*) FROM customers"),
            call("describe_tables"),
            call("run_sql", query=_CUSTOMERS),
            say("There is no table of customers, but the sales name 4 different ones."),
        ],
    ),
]
