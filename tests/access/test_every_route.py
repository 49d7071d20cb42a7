"""Walks what the service itself lists, so that a route or a tool added later is covered."""

import pytest
from fastapi.routing import iter_route_contexts

from otel_traj.judge.settings import JudgeSettings
from otel_traj_collector.access.routes import DECLARED, is_page
from otel_traj_collector.server.app import create_app
from otel_traj_collector.settings.access import SCOPES
from support.judge import vectors, verdict
from support.keys import GRPC_SERVICES, bearer, grpc_status, http_client, new_key
from support.llm import ScriptedServer
from support.spans import PROTOBUF, one_run
from support.stored_runs import run_data

ALL = "/v1/trajectories/"
PLAYBOOK = "/v1/playbooks/{id}"
PUBLIC = {"/healthz", "/readyz", "/metrics"}
SECRET = "zanzibar"
TASK = "Refund the damaged parcel"
MCP = {"accept": "application/json, text/event-stream"}


def operations(api):
    """Method, path, the scopes that the document names, and the description."""
    return [
        (method, path, described["security"] and described["security"][0]["key"], described)
        for path, methods in api.get("/openapi.json").json()["paths"].items()
        for method, described in methods.items()
    ]


def ask_mcp(api, key, method, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return api.post("/mcp?all_users=true", json=message, headers=MCP | bearer(key))


def tool_calls(api, key, trajectory_id):
    values = {"query": TASK, "id": trajectory_id}
    optional = {"get_playbook": {"agent_id": trajectory_id}}
    tools = ask_mcp(api, key, "tools/list").json()["result"]["tools"]
    assert len(tools) >= 2
    required = {tool["name"]: {name: values[name] for name in tool["inputSchema"]["required"]} for tool in tools}
    return [{"name": name, "arguments": arguments} for name, arguments in (required | optional).items()]


def test_every_route_declares_its_scope(service):
    routes = iter_route_contexts(create_app(service.backend).routes)
    served = {(method, route.path) for route in routes for method in route.methods - {"HEAD"}}
    assert len(served) > 25
    pages = {(method, path) for method, path in served if is_page(path) and method in ("GET", "POST")}
    assert served - pages - set(DECLARED) == set(), "Add these to access/routes.py."


def test_every_route_refuses_no_key_a_revoked_key_and_a_wrong_scope(service, api):
    only = {scope: new_key(service, scopes=[scope]) for scope in SCOPES}
    all_but = {scope: new_key(service, scopes=set(SCOPES) - {scope}) for scope in SCOPES}
    invalid = [None, new_key(service, revoked=True), "otraj_" + "x" * 43, "for-another-backend"]
    walked = operations(api)
    assert len(walked) >= 20
    for method, path, scopes, described in walked:
        url = path.format(id="trajectory-1")
        if path in PUBLIC:
            assert (scopes, api.request(method, url).status_code) == ([], 200)
            continue
        [scope] = scopes
        # An agent that may only send gets its playbook's text too.
        lacking = only["write"] if path == "/v1/playbook" else all_but[scope]
        assert {"401", "403", "503"} <= set(described["responses"])
        for spelling in (url.rstrip("/"), url.rstrip("/") + "/"):
            for key in invalid:
                refused = api.request(method, spelling, headers=bearer(key))
                assert (refused.status_code, refused.headers["www-authenticate"][:6]) == (401, "Bearer"), (method, url)
            assert api.request(method, spelling, headers=bearer(lacking)).status_code == 403, (method, url)
        assert api.request(method, url, headers=bearer(only[scope])).status_code not in (401, 403), (method, url)
        reads = method == "get" or path in (ALL + "search", ALL + "recall", ALL + "wait")
        assert scope == ("read" if reads else "write" if path.startswith((ALL, PLAYBOOK)) else "ingest"), (method, url)

    for prefix in ("/otel", "/api/public/otel"):
        statuses = [
            api.post(f"{prefix}/v1/traces", headers=PROTOBUF | bearer(key)).status_code
            for key in (*invalid, all_but["ingest"], only["ingest"])
        ]
        assert statuses == [401, 401, 401, 401, 403, 200]
    for call in tool_calls(api, only["read"], "trajectory-1"):
        keys = (*invalid, all_but["read"], only["read"])
        assert [ask_mcp(api, key, "tools/call", **call).status_code for key in keys] == [401, 401, 401, 401, 403, 200]
    for name in GRPC_SERVICES:
        statuses = [grpc_status(service, key, name=name) for key in (*invalid, all_but["ingest"], only["ingest"])]
        assert statuses == ["UNAUTHENTICATED"] * 4 + ["PERMISSION_DENIED", "OK"]


@pytest.fixture
def full_service(start, llm, monkeypatch):
    """With embeddings and a judge, so that every route does its real work."""
    llm.default = verdict()
    with ScriptedServer(vectors) as embeddings:
        monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_MODEL", "tiny")
        monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_BASE_URL", embeddings.url)
        yield start(judge=JudgeSettings("judge", f"{llm.url}/v1", "sk-scripted"))


def requests_about(record, other_id):
    """For each route that takes a body, ones that reach for the record."""
    known = record["id"]
    return {
        ("post", ALL): [{"agent_id": "support", "data": {}}],
        ("patch", ALL + "{id}"): [{"tags": ["taken"], "data": {}}],
        ("post", ALL + "{id}/reward"): [{"reward": 0.125}],
        ("post", ALL + "search"): [{"query": TASK}],
        ("post", ALL + "recall"): [{"query": TASK, "for_user": "ann"}, {"query": TASK, "all_users": True}],
        ("post", ALL + "rank"): [{"group": "g"}, {"ids": [known, other_id]}],
        ("post", ALL + "import"): [{"trajectories": [{"id": other_id, "agent_id": "support", "data": {},
                                                      "organization_id": "acme", "created_at": record["created_at"],
                                                      "updated_at": record["updated_at"]}]}],
        ("post", ALL + "import/files"): [{"upload_id": "0" * 32, "files": ["AAAA" * 2000]}],
        ("post", ALL + "wait"): [{}],
        ("post", ALL + "failures/explain"): [{}, {"group": "g"}],
        ("post", ALL + "prune"): [{"keep": 0}],
        ("post", ALL + "erase"): [{"ids": [known]}, {"user_id": "ann"}, {"conversation_id": "c"}],
        ("post", PLAYBOOK + "/learn"): [{}],
        ("post", PLAYBOOK + "/edit"): [{"add": ["Be brief."]}],
        ("post", PLAYBOOK + "/promote"): [{"version": 1}],
        ("post", PLAYBOOK + "/rollback"): [{"version": 0}],
    }  # fmt: skip


def test_another_organisation_neither_sees_nor_changes_anything(full_service):
    our_key, their_key = new_key(full_service, "acme"), new_key(full_service, "rival")
    with http_client(full_service, our_key) as ours, http_client(full_service, their_key) as theirs:
        data = run_data(f"{TASK} to {SECRET}", group="g", user_id="ann", conversation_id="c")
        records = [ours.post(ALL, json={"agent_id": SECRET, "data": data}).json() for _ in range(2)]
        known, other = (ours.post(f"{ALL}{record['id']}/process").json()["id"] for record in records)
        ours.post(f"{ALL}{other}/reward", json={"reward": 0}).raise_for_status()
        ours.post("/v1/traces", content=one_run(SECRET), headers=PROTOBUF).raise_for_status()
        assert full_service.drain()
        # The walk puts this id in every path.
        playbook = PLAYBOOK.format(id=known)
        ours.post(f"{playbook}/edit", json={"add": [SECRET], "promote": True}).raise_for_status()

        about_many = (ALL + "failures", "/v1/conversations", "/v1/conversations/c", playbook)

        def our_view():
            diagnostics = ours.get("/v1/diagnostics").json()
            views = [ours.get(path).json() for path in (ALL, ALL + "stats", ALL + known, *about_many)]
            return *views, diagnostics["received"], diagnostics["backlog"]

        before = our_view()
        assert len(before[0]) == 3
        assert theirs.get(ALL + "stats").json()["count"] == 0
        diagnostics = theirs.get("/v1/diagnostics").json()
        assert (diagnostics["received"]["signals"], diagnostics["backlog"]["trajectories"]) == ({}, 0)
        assert theirs.get(ALL, params={"after": known}).status_code == 404
        assert [SECRET in ours.get(path).text for path in about_many] == [True] * 4
        assert (ours.get(ALL + "failures").json()["judge"]["unasked"], theirs.get(ALL + "failures").json()["runs"]) == (
            1,
            0,
        )
        assert theirs.post(ALL + "failures/explain", json={}).json() == {"queued": 0, "left": 0}
        assert theirs.get("/v1/conversations/c").status_code == 404
        # Before the walk, in which they erase this id in their own organisation.
        for about in ({"trajectory_id": known}, {"conversation_id": "c"}):
            assert theirs.post("/v1/feedback", json={"name": "thumbs", "value": 0, **about}).status_code == 202
        assert our_view() == before
        for call in tool_calls(ours, None, known):
            assert SECRET in ask_mcp(ours, None, "tools/call", **call).text
            answer = ask_mcp(theirs, None, "tools/call", **call)
            assert (answer.status_code, SECRET in answer.text) == (200, False)

        bodies = requests_about(records[0], other)
        for method, path, scopes, described in operations(theirs):
            url = path.format(id=known)
            if path == "/v1/feedback":
                continue
            if scopes == ["ingest"]:
                answers = [theirs.post(url, content=one_run() if "traces" in url else b"", headers=PROTOBUF)]
            elif "requestBody" in described:
                assert (method, path) in bodies, "Add a body for this route to requests_about."
                answers = [theirs.request(method, url, json=body) for body in bodies[method, path]]
            else:
                queries = {ALL + "ids": {"prefix": known[:16]}, "/v1/playbook": {"agent_id": known}}
                answers = [theirs.request(method, url, params=queries.get(path))]
            for answer in answers:
                expected = (404, 202) if "{id}" in path else (404, 422) if path.endswith("rank") else (200,)
                expected = (202,) if path.endswith("explain") else expected
                expected = (200, 404, 409) if path.startswith(PLAYBOOK) else expected
                assert answer.status_code in expected, (method, path, answer.text)
                assert [word for word in (SECRET, "acme") if word in answer.text] == [], (method, path)
            assert our_view() == before, (method, path)
        assert grpc_status(full_service, their_key, one_run()) == "OK"
        assert full_service.drain()
        assert our_view() == before


def test_equal_trace_ids_and_early_rewards_never_meet(service, api):
    acme, rival = new_key(service, "acme"), new_key(service, "rival")
    spans = one_run(SECRET)
    assert grpc_status(service, acme, spans) == "OK"
    assert service.drain()
    [ours] = api.get(ALL, headers=bearer(acme)).json()
    url = ALL + ours["id"]

    assert api.post(f"{url}/reward", json={"reward": 0.25}, headers=bearer(rival)).status_code == 202
    same_ids = spans.replace(SECRET.encode(), b"timbuktu")
    api.post("/v1/traces", content=same_ids, headers=PROTOBUF | bearer(rival)).raise_for_status()
    assert service.drain()
    theirs = api.get(url, headers=bearer(rival)).json()
    assert (theirs["organization_id"], theirs["task"], theirs["reward"]) == ("rival", "timbuktu", 0.25)
    assert theirs["data"]["metadata"]["trace_ids"] == ours["data"]["metadata"]["trace_ids"]
    assert SECRET not in str(theirs)

    assert api.delete(url, headers=bearer(rival)).status_code == 204
    assert api.get(url, headers=bearer(acme)).json() == ours
    assert (ours["organization_id"], ours["task"], ours["reward"]) == ("acme", SECRET, None)


def test_another_organisations_runs_do_not_move_search_results(service, api):
    acme, rival = new_key(service, "acme"), new_key(service, "rival")

    def store(key, task):
        api.post(ALL, json={"agent_id": "a", "data": run_data(task)}, headers=bearer(key)).raise_for_status()

    def search():
        return api.post(ALL + "search", json={"query": "refund parcel"}, headers=bearer(acme)).json()["results"]

    for task in ("Refund the fee", "Find the parcel", "Refund the parcel"):
        store(acme, task)
    before = search()
    for _ in range(10):
        store(rival, "Refund everything")
    assert (len(before), search()) == (3, before)
