"""`attach-tool` against a stand-in for Letta's REST API, and the source that it uploads against the real service."""

import json
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import pytest

import otel_traj
from support import cli_in_process as cli
from support.any_method import AnyMethodServer
from support.llm import Answer, json_answer
from support.ports import free_port

AGENT = "agent-11111111-1111-4111-8111-111111111111"


class Letta(AnyMethodServer):
    """One agent. As on the real server, an update replaces all secrets, and a tool replaces its namesake."""

    def __init__(self):
        super().__init__(self._respond)
        self.secrets = {"BANK_TOKEN": "theirs"}
        self.attached = ["tool-memory"]
        self.tool = None
        self.refusal = None

    @property
    def writes(self):
        return [request.method for request in self.requests if request.method != "GET"]

    def _respond(self, request):
        address = urlsplit(request.path)
        query = parse_qs(address.query)
        agent = {"id": AGENT, "name": "billing"}
        match request.method, address.path.strip("/").split("/")[1:]:
            case _ if self.refusal:
                return self.refusal
            case "GET", ["agents"]:
                return json_answer([agent] if query.get("name") == ["billing"] else [])
            case "GET", ["agents", found] if found == AGENT:
                shown = self.secrets if "agent.secrets" in query.get("include", []) else {}
                return json_answer(agent | {"secrets": [{"key": key, "value": value} for key, value in shown.items()]})
            case "PATCH", ["agents", found] if found == AGENT:
                assert list(request.json) == ["secrets"]
                self.secrets = request.json["secrets"]
                return json_answer(agent)
            case "GET", ["tools"]:
                return json_answer([self.tool] if self.tool else [])
            case "PUT", ["tools"]:
                self.tool = request.json | {"id": "tool-search", "name": request.json["json_schema"]["name"]}
                return json_answer(self.tool)
            case "PATCH", ["agents", found, "tools", "attach", tool_id] if found == AGENT:
                self.attached = list(dict.fromkeys([*self.attached, tool_id]))
                return json_answer(None)
        return json_answer({"detail": "Not found"}, 404)


@pytest.fixture
def letta():
    with Letta() as server:
        yield server


@pytest.fixture
def idle_service():
    """Stands in for a service with no runs."""
    with AnyMethodServer(lambda _: json_answer([])) as server:
        yield server


def command(letta, service, *options, agent=AGENT):
    return "letta", "attach-tool", "--base-url", letta.url, "--agent", agent, "--url", service.url, *options


def search(letta, environment=None, **arguments):
    """Runs the stored source as Letta does: in a new Python, without our package, with the secrets as variables."""
    program = f"{letta.tool['source_code']}\nprint(search_trajectories(**{arguments!r}))"
    variables = letta.secrets | {"LETTA_AGENT_ID": AGENT} | (environment or {})
    done = subprocess.run([sys.executable, "-IS", "-c", program], env=variables, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_agent_keeps_its_tools_and_secrets_however_often_it_is_run(letta, idle_service):
    for agent in (AGENT, "billing"):
        keys = {"OTEL_TRAJ_API_KEY": "key-ours", "LETTA_API_KEY": "key-lettas"}
        done = cli.otel_traj(*command(letta, idle_service, agent=agent), env=keys)

        assert done.stdout == f"billing has search_trajectories, over its own runs at {idle_service.url}.\n"
        assert letta.attached == ["tool-memory", "tool-search"]
        assert letta.secrets == {
            "BANK_TOKEN": "theirs",
            "OTEL_TRAJ_URL": idle_service.url,
            "OTEL_TRAJ_SCOPE": "own",
            "OTEL_TRAJ_API_KEY": "key-ours",
        }
    assert "key-ours" not in json.dumps(letta.tool)
    assert list(letta.tool["json_schema"]["parameters"]["properties"]) == ["query", "min_score", "limit"]
    assert {request.headers["authorization"] for request in letta.requests} == {"Bearer key-lettas"}


def test_a_stored_key_stays_with_its_address(letta, idle_service):
    cli.otel_traj(*command(letta, idle_service), env={"OTEL_TRAJ_API_KEY": "key-ours"})
    cli.otel_traj(*command(letta, idle_service, "--all-agents"))
    assert letta.secrets["OTEL_TRAJ_API_KEY"] == "key-ours"

    elsewhere = f"http://127.0.0.1:{free_port()}"
    cli.otel_traj(*command(letta, idle_service, "--service-url", f"{elsewhere}/"))
    assert letta.secrets == {"BANK_TOKEN": "theirs", "OTEL_TRAJ_URL": elsewhere, "OTEL_TRAJ_SCOPE": "own"}


def test_the_tool_finds_the_agents_own_runs_until_the_developer_widens_it(letta, embedder, service):
    with otel_traj.Client(service.url) as client:
        own = client.create(AGENT, {"task": "Refund a duplicate charge", "result": "Refunded"})["id"]
        other = client.create("support", {"task": "Refund a duplicated charge to a card", "result": "Voided"})["id"]
    assert service.drain()

    cli.otel_traj(*command(letta, service))
    text = search(letta, {"http_proxy": f"http://127.0.0.1:{free_port()}"}, query="Refund a duplicate charge", limit=50)
    assert (own in text, other in text) == (True, False)
    assert own in search(letta, query="Refund a duplicate charge", limit=None, min_score=None)
    assert own not in search(letta, query="Refund a duplicate charge", min_score=0.9)
    assert search(letta, query="refund", min_score=7).startswith("Bad arguments")
    assert search(letta, query="refund", limit="many").startswith("Bad arguments")
    assert "not set up" in search(letta, {"LETTA_AGENT_ID": ""}, query="refund")

    cli.otel_traj(*command(letta, service, "--all-agents"))
    assert other in search(letta, query="Refund a duplicate charge")


def test_the_tool_quotes_a_users_run_only_if_it_is_set_up_to(letta, embedder, service):
    with otel_traj.Client(service.url) as client:
        ids = {
            user: client.create(AGENT, {"task": f"Refund a charge to {user}", "metadata": {"user_id": user}})["id"]
            for user in ("ann", "bob", None)
        }
    assert service.drain()
    for options, users in ((["--all-users"], set(ids)), (["--for-user", "ann"], {"ann", None}), ([], {None})):
        cli.otel_traj(*command(letta, service, *options))
        text = search(letta, query="Refund a charge")
        assert {user for user, kept in ids.items() if kept in text} == users
    assert "not both" in cli.error_line(*command(letta, service, "--all-users", "--for-user", "ann"))
    assert "empty" in cli.error_line(*command(letta, service, "--for-user", ""))


def test_the_tool_sends_the_key_and_says_why_it_has_no_results(letta, idle_service, llm):
    cli.otel_traj(*command(letta, idle_service, "--service-url", llm.url), env={"OTEL_TRAJ_API_KEY": "key-ours"})
    llm.script(json_answer({}, 401), json_answer({}, 503), Answer([b"<html>"]))

    for reason in ("it refused the key", "it answered HTTP 503", "its answer could not be read"):
        assert search(letta, query="x") == f"The search service is not available: {reason}. Go on without past runs.\n"
    assert llm.requests[0].headers["authorization"] == "Bearer key-ours"
    assert llm.requests[0].json["all_users"] is False
    assert "it did not answer" in search(letta, {"OTEL_TRAJ_URL": f"http://127.0.0.1:{free_port()}"}, query="x")


def test_a_service_that_is_down_is_a_warning(letta, idle_service):
    done = cli.otel_traj(*command(letta, idle_service, "--url", f"http://127.0.0.1:{free_port()}"))

    assert "No service answers" in done.stderr
    assert "tool-search" in letta.attached


def test_what_cannot_work_is_one_line_and_changes_nothing(letta, idle_service):
    def error(*options, **settings):
        return cli.error_line(*command(letta, idle_service, *options, **settings))

    assert "nobody" in error(agent="nobody")
    assert "agent-2" in error(agent=AGENT.replace("1", "2"))
    assert "--service-url" in error("--service-url", "otel-traj:6318")
    assert "Nobody answers" in error("--base-url", f"http://127.0.0.1:{free_port()}")

    letta.secrets = {"BANK_TOKEN": "<encrypted>"}
    assert "would be lost" in error()
    letta.secrets, letta.tool = {}, {"id": "tool-theirs", "name": "search_trajectories", "tags": []}
    assert "Rename" in error()
    letta.refusal = json_answer({"detail": "Unauthorized"}, 401)
    assert "LETTA_API_KEY" in error()
    idle_service.default = json_answer({"detail": "Unauthorized"}, 401)
    assert "OTEL_TRAJ_API_KEY" in error()

    assert letta.writes == []
