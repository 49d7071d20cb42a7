"""An on-call agent that hands log reading to a sub-agent. It is rewarded if the service is healthy afterwards."""

from functools import partial

import otel_traj
from otel_traj_collector.demo.agent import Model, solve
from otel_traj_collector.demo.model import OUTAGE, Script, at_once, call, say
from otel_traj_collector.demo.task import Task, World

_VERSIONS = {"checkout": ["v41", "v42"], "mailer": ["v7"], "search": ["v18", "v19"]}
_LOGS = {
    "checkout": "14:02 started v42\n14:03 ERROR KeyError: 'currency' in cart.total (312 times)",
    "mailer": "03:10 WARNING worker 2 is waiting for a lock\n08:55 WARNING 9,400 messages queued",
    "search": "09:00 started v19\n09:01 WARNING query cache is off in this build",
}
# A fault in a release survives a restart. A stuck process does not.
_FAULTY_VERSIONS = {"v42": "38% of requests fail", "v19": "queries take 9 s"}


@otel_traj.tool
def read_logs(service: str) -> str:
    """A service's latest log lines."""
    return _LOGS[service]


def _cluster(ailing: str, model: Model) -> World:
    running = {service: versions[-1] for service, versions in _VERSIONS.items()}
    stuck = {"mailer"}

    def fault(service: str) -> str | None:
        return "no message sent for 6 hours" if service in stuck else _FAULTY_VERSIONS.get(running[service])

    @otel_traj.tool
    def get_health(service: str) -> str:
        """The state of checkout, mailer or search."""
        return f"{service} {running[service]}: {fault(service) or 'healthy'}"

    @otel_traj.tool
    def ask_log_reader(question: str) -> str:
        """Have another agent read the logs and answer a question."""
        with otel_traj.run(agent_id="log-reader"):
            return solve(model, "Read the logs and name the cause in one sentence.", question, [read_logs])

    @otel_traj.tool
    def restart(service: str) -> str:
        """Restart a service on its current version."""
        stuck.discard(service)
        return f"Restarted {service} {running[service]}."

    @otel_traj.tool
    def roll_back(service: str, version: str) -> str:
        """Deploy an earlier version of a service."""
        if version not in _VERSIONS[service]:
            raise LookupError(f"{service} has only {' and '.join(_VERSIONS[service])}")
        running[service] = version
        return f"{service} now runs {version}."

    return World((get_health, ask_log_reader, restart, roll_back), lambda _answer: float(not fault(ailing)))


def _question(service: str) -> str:
    return f"What is wrong with {service}?"


def _task(service: str, request: str, diagnosis: str, *scripts: Script) -> Task:
    return Task(
        agent_id="on-call",
        instructions="You are on call. Find the cause, fix it, then check the fix.",
        group=f"{service}-incident",
        request=request,
        new_world=partial(_cluster, service),
        scripts=scripts,
        sub_agent_scripts={_question(service): [call("read_logs", service=service), say(diagnosis)]},
    )


TASKS = [
    _task(
        "checkout",
        "Customers can't pay: checkout has been failing since 14:00.",
        "Release v42 crashes on carts that have no currency.",
        [
            at_once(call("get_health", service="checkout"), call("ask_log_reader", question=_question("checkout"))),
            call("roll_back", service="checkout", version="previous"),
            call("roll_back", service="checkout", version="v41"),
            call("get_health", service="checkout"),
            say("v42 crashed on carts with no currency. I rolled back to v41, and checkout is healthy again."),
        ],
        [call("restart", service="checkout"), say("I restarted checkout. That should fix it.")],
        [call("ask_log_reader", question=_question("checkout")), OUTAGE],
    ),
    _task(
        "mailer",
        "Nobody has received an email from us since last night.",
        "A worker has been stuck on a lock since 03:10, and mail is piling up behind it.",
        [
            call("ask_log_reader", question=_question("mailer")),
            call("restart", service="mailer"),
            call("get_health", service="mailer"),
            say("A mailer worker was stuck on a lock. I restarted the service, and it is healthy."),
        ],
        [call("restart", service="mailer"), say("I restarted the mailer.")],
        [call("roll_back", service="mailer", version="v6"), say("The mailer has no earlier version, so I gave up.")],
    ),
    _task(
        "search",
        "Product search has been very slow all morning.",
        "Release v19 was built with its query cache off.",
        [
            call("ask_log_reader", question=_question("search")),
            call("roll_back", service="search", version="v18"),
            say("v19 shipped with its query cache off. Search is back on v18."),
        ],
        [
            call("restart", service="search"),
            call("get_health", service="search"),
            call("roll_back", service="search", version="v18"),
            call("get_health", service="search"),
            say("A restart did not help, so I rolled search back to v18. It is healthy now."),
        ],
        [call("get_health", service="search"), say("Queries take 9 s. It is probably just heavy traffic.")],
    ),
]
