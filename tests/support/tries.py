"""Small runs for the failure analysis, read as `import` reads a chat log."""

import json
from itertools import count

from otel_traj.formats.importers.chat_logs import read_log

_NUMBERS = count()


def call(tool, result="ok", **arguments):
    return tool, arguments, result


def run(reward, *calls, group="task", agent="shop", ask="Help me", said=(), **fields):
    """A turn for each call, then one for each of `said`, then the answer."""
    messages = [{"role": "user", "content": ask}]
    for n, (tool, arguments, result) in enumerate(calls):
        function = {"name": tool, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
        messages.append({"role": "assistant", "tool_calls": [{"id": f"c{n}", "function": function}]})
        messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": result})
    for text in said:
        messages += [{"role": "assistant", "content": text}, {"role": "user", "content": "Go on"}]
    messages.append({"role": "assistant", "content": "Done"})
    labels = {"run_id": f"run-{next(_NUMBERS)}", "agent_id": agent, "group": group, "reward": reward}
    return read_log({"messages": messages, **labels, **fields})
