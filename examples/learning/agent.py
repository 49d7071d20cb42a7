"""The agent: a loop on the `openai` client with plain-text actions. It never sees the house rules."""

from collections.abc import Sequence
from dataclasses import dataclass

import openai
from helpdesk import ACTIONS, Task, action_in
from openai.types.chat import ChatCompletionMessageParam

STEPS = 2


@dataclass(frozen=True)
class Agent:
    client: openai.OpenAI
    model: str
    max_tokens: int

    def work(self, task: Task, past_run: str = "", menu: Sequence[str] = ACTIONS, temperature: float = 0) -> list[str]:
        """Its replies. The first that names an action settles the task, so that trying them all gains nothing."""
        # A tiny model ignores a past run unless asked about it, and is confused by that question without one.
        question = "What answer worked for a task like this?" if past_run else "Answer:"
        choice = f"one word: {', '.join(menu)}."
        messages: list[ChatCompletionMessageParam] = [
            {"role": "system", "content": f"You work at a help desk. Answer each task with {choice}"},
            {"role": "user", "content": f'{past_run}\n\nTask: "{task.text}"\n{question}'.lstrip()},
        ]
        replies: list[str] = []
        for _ in range(STEPS):
            answer = self.client.chat.completions.create(
                model=self.model, messages=messages, max_tokens=self.max_tokens, temperature=temperature
            )
            replies.append(reply := answer.choices[0].message.content or "")
            if action_in(reply):
                break
            messages += [
                {"role": "assistant", "content": reply},
                {"role": "user", "content": f"That is no action. Choose {choice}"},
            ]
        return replies
