"""Removes secrets from what is recorded."""

from typing import Self


class Redactor:
    @classmethod
    def from_environment(cls) -> Self:
        return cls()
