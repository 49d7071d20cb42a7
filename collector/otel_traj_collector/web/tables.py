"""Tables that sort and expand. Both are kept in the URL, so they need no script and can be shared."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from fastapi import Request

from otel_traj_collector.http.inputs import whole_number
from otel_traj_collector.http.replies import invalid

_Row = TypeVar("_Row")
# What each column sorts by. None is unknown.
Keys = Mapping[str, Callable[[_Row], Any]]

_FIRST_ROWS = 20
_MAX_ROWS = 1000
# These sort upwards at the first click, and all others downwards.
_LOWEST_FIRST = ("name", "score")
_SUFFIXES = ("_sort", "_rows")


class Heading(NamedTuple):
    link: str
    # As `aria-sort` words it, if the table is sorted by this column.
    order: str | None


@dataclass(frozen=True)
class Table(Generic[_Row]):
    rows: list[_Row]
    left_out: list[_Row]
    headings: dict[str, Heading]
    # Links to a longer and a shorter table, if there is one.
    more: str | None
    fewer: str | None


def table(
    request: Request, link: Callable[..., str], name: str, rows: Iterable[_Row], keys: Keys[_Row], default: str | None
) -> Table[_Row]:
    """Sorted by the column in `NAME_sort`, downwards if a minus leads it, and cut to `NAME_rows`.

    `link` gives the page's address with the fields passed to it. Rows that tie keep their order.
    """
    sort, length = (name + suffix for suffix in _SUFFIXES)
    asked, ordered = request.query_params.get(sort) or default or "", list(rows)
    column, is_descending = asked.removeprefix("-"), asked.startswith("-")
    if asked:
        if not (key := keys.get(column)):
            raise invalid(sort, f"choose from {', '.join(keys)}, with a minus in front for the highest first")
        known = sorted((row for row in ordered if key(row) is not None), key=key, reverse=is_descending)
        ordered = known + [row for row in ordered if key(row) is None]
    count = min(whole_number(request, length) or _FIRST_ROWS, _MAX_ROWS)
    kept = {field: value for field, value in request.query_params.items() if field.endswith(_SUFFIXES)}

    def changed(field: str, value: object) -> str:
        return f"{link(**{**kept, field: value})}#{name}"

    def heading(each: str) -> Heading:
        if each != column:
            return Heading(changed(sort, each if each in _LOWEST_FIRST else f"-{each}"), None)
        return Heading(
            changed(sort, each if is_descending else f"-{each}"), "descending" if is_descending else "ascending"
        )

    return Table(
        rows=ordered[:count],
        left_out=ordered[count:],
        headings={each: heading(each) for each in keys},
        more=changed(length, _MAX_ROWS) if count < min(len(ordered), _MAX_ROWS) else None,
        fewer=changed(length, None) if min(count, len(ordered)) > _FIRST_ROWS else None,
    )
