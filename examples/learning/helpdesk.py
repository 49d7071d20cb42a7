"""The task family: a shop's help desk, which accepts one action for each kind of complaint and never says which."""

import random
from dataclasses import dataclass

from wordings import ITEMS, SPLITS, WORDINGS

ACTIONS = ("refund", "voucher", "escalate", "replace", "investigate")


@dataclass(frozen=True)
class Task:
    id: str
    kind: str
    text: str
    action: str

    def accepts(self, reply: str) -> bool:
        return action_in(reply) == self.action


def action_in(reply: str) -> str | None:
    """A reply that lists several actions has chosen none."""
    named = [action for action in ACTIONS if action in reply.lower()]
    return named[0] if len(named) == 1 else None


def house_rules(seed: int) -> dict[str, str]:
    """Every action is right equally often, so that a favourite action earns no more than chance."""
    actions = [*ACTIONS] * (len(WORDINGS) // len(ACTIONS))
    random.Random(f"rules {seed}").shuffle(actions)
    return dict(zip(WORDINGS, actions, strict=True))


def tasks(split: str, seed: int) -> list[Task]:
    """The kinds take turns, so the first ten tasks hold one of each. Splits share no wording and no item."""
    chance, rules = random.Random(f"{split} {seed}"), house_rules(seed)
    rounds = zip(*(wordings[SPLITS[split]] for wordings in WORDINGS.values()), strict=True)
    complaints = [pair for wordings in rounds for pair in zip(WORDINGS, wordings, strict=True)]
    return [
        Task(f"{split}-{number:03}", kind, wording.format(item=chance.choice(ITEMS[split])), rules[kind])
        for number, (kind, wording) in enumerate(complaints)
    ]
