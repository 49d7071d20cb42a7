"""The count with which every export ends."""

from msgspec import Struct, field


class Report(Struct):
    """`runs` were read, and each is either `exported` or counted in `left_out` under one reason."""

    runs: int = 0
    exported: int = 0
    lines: int = 0
    validation_lines: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)

    def leave_out(self, reason: str, count: int = 1) -> None:
        if count:
            self.left_out[reason] = self.left_out.get(reason, 0) + count

    def note(self, what: str, count: int = 1) -> None:
        """A count of 0 is shown too."""
        self.notes[what] = self.notes.get(what, 0) + count
