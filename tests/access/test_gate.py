import socket

import httpx
import psycopg
import pytest
from fastapi.testclient import TestClient

from otel_traj.errors import SetupError
from otel_traj.otlp import Batch
from otel_traj.store.keys import Keys
from otel_traj_collector.access.gate import Gate
from otel_traj_collector.doctor import examine, running_service
from otel_traj_collector.server.app import create_app
from otel_traj_collector.settings.access import AccessSettings, Hosts
from support.keys import bearer, grpc_status, http_client, new_key
from support.outage import outage
from support.spans import PROTOBUF

ALL = "/v1/trajectories/"


def test_the_first_key_and_a_revocation_hold_at_once_on_every_replica(start, service, api):
    replica = start()
    earlier = api.post(ALL, json={"agent_id": "a", "data": {}}).json()
    with http_client(replica) as other:

        def statuses(key=None):
            return [client.get(ALL, headers=bearer(key)).status_code for client in (api, other)]

        assert (statuses(), grpc_status(replica, None)) == ([200, 200], "OK")
        key = new_key(service)
        assert (grpc_status(replica, None), statuses(), statuses(key)) == ("UNAUTHENTICATED", [401, 401], [200, 200])
        assert other.get(ALL, headers=bearer(key)).json() == [earlier]
        Keys(service.backend.database).revoke(key)
        assert statuses(key) == statuses() == [401, 401]
    assert not start(allow_no_keys=True).backend.gate.is_open()


def test_an_open_service_refuses_our_keys_and_ignores_other_tokens(api):
    for authorization in ("Bearer", "bearer other-backend", "Basic cGs6c2s=", "Basic %%%", b"Bearer \xff"):
        assert api.post("/v1/traces", headers=PROTOBUF | {"authorization": authorization}).status_code == 200
    refused = api.get(ALL, headers=bearer("otraj_" + "x" * 43))
    assert (refused.status_code, "another database" in refused.json()["detail"]) == (401, True)


def test_exporters_may_send_the_key_as_langfuse_and_langsmith_do(service, api):
    key = new_key(service)
    assert api.post("/api/public/otel/v1/traces", headers=PROTOBUF, auth=("pk", key)).status_code == 200
    assert api.post("/otel/v1/traces", headers=PROTOBUF | {"x-api-key": key}).status_code == 200
    assert api.post("/v1/traces", headers=PROTOBUF, auth=("pk", "wrong")).status_code == 401
    assert "is required" in api.post("/v1/traces", json={}, headers={"authorization": "Bearer"}).json()["message"]
    assert api.get(ALL, auth=("pk", key)).status_code == 401


@pytest.mark.parametrize("has_keys", [False, True])
def test_without_the_database_nobody_is_let_in_and_nobody_is_turned_away_for_good(
    service, api, postgres, database_url, has_keys
):
    key = new_key(service) if has_keys else None
    assert api.get(ALL, headers=bearer(key)).status_code == 200
    with outage(postgres, database_url):
        for sent in (key, None, "otraj_wrong"):
            for method, path in (("POST", "/v1/metrics"), ("GET", ALL), ("GET", "/readyz")):
                refused = api.request(method, path, headers=PROTOBUF | bearer(sent))
                assert (refused.status_code, "retry-after" in refused.headers) == (503, True)
                assert ("connection to server" in refused.text) == (not has_keys)
            diagnostics = api.get("/v1/diagnostics", headers=bearer(sent))
            assert diagnostics.status_code == (503 if has_keys or sent else 200)
            assert grpc_status(service, sent) == "UNAVAILABLE"
        if not has_keys:
            assert refusals(api, None)["metrics"] == 3
            assert api.get("/v1/diagnostics", headers={"host": "site.invalid"}).status_code == 403
        assert api.get("/healthz").status_code == api.get("/metrics").status_code == 200
        assert ("database", "problem") in [(found.check, found.level) for found in examine(service.url)]
    assert api.get(ALL, headers=bearer(key)).status_code == 200


def test_a_stuck_lookup_gets_503_and_holds_nothing_else_up(api, database_url, monkeypatch):
    monkeypatch.setattr("otel_traj_collector.access.middleware._LOOKUP_TIMEOUT_S", 0.1)
    with psycopg.connect(database_url) as holder:
        holder.execute("LOCK TABLE otel_traj.api_keys")
        assert api.get(ALL).status_code == 503
        assert api.get("/healthz").status_code == 200


def test_a_refusal_does_not_wait_for_the_body(service):
    new_key(service)
    for path in ("/v1/traces", ALL + "import", "/mcp"):
        with socket.create_connection(("127.0.0.1", httpx.URL(service.url).port), timeout=30) as connection:
            headers = "Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 1000000"
            connection.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            assert connection.recv(12) == b"HTTP/1.1 401"


def test_a_route_without_a_declared_scope_asks_for_all(service):
    app = create_app(service.backend)
    app.post("/v1/later")(lambda: "reached")
    keys = [None, new_key(service, scopes=["read", "write"]), new_key(service)]
    with TestClient(app) as client:
        assert [client.post("/v1/later", headers=bearer(key)).status_code for key in keys] == [401, 403, 200]
        assert [client.get("/v1/nothing", headers=bearer(key)).status_code for key in keys] == [401, 404, 404]


def refusals(api, key):
    signals = api.get("/v1/diagnostics", headers=bearer(key)).json()["received"]["signals"]
    return {signal: counts["refused"]["count"] for signal, counts in signals.items()}


def test_refusals_over_http_count_only_for_the_organisation_of_a_valid_key(service, api):
    default, reader = new_key(service), new_key(service, "acme", ["read"])
    for path in ("/v1/traces", "/planted/v1/traces"):
        for key in (None, "otraj_wrong"):
            assert api.post(path, headers=PROTOBUF | bearer(key)).status_code == 401
    assert api.post("/v1/traces", headers=PROTOBUF | bearer(reader)).status_code == 403
    assert (refusals(api, default), refusals(api, reader)) == ({}, {"traces": 1})


def test_doctor_tells_of_senders_that_are_refused_for_their_key(service, api, monkeypatch):
    assert api.post("/v1/traces", headers=PROTOBUF | {"host": "planted.invalid"}).status_code == 403
    assert refusals(api, None) == {"traces": 1}
    default, reader = new_key(service), new_key(service, "acme", ["read"])
    assert [grpc_status(service, key) for key in (None, reader)] == ["UNAUTHENTICATED", "PERMISSION_DENIED"]
    assert api.post("/v1/logs", headers=PROTOBUF | bearer("planted")).status_code == 401
    assert (refusals(api, default), refusals(api, reader)) == ({}, {"traces": 1})
    assert "planted" not in api.get("/v1/diagnostics", headers=bearer(reader)).text
    monkeypatch.setenv("OTEL_TRAJ_API_KEY", default)
    [found] = [found for found in examine(service.url) if found.check == "keys"]
    assert (found.level, "key: 2," in found.message, "not one of" in found.message) == ("problem", True, True)
    assert "OTEL_EXPORTER_OTLP_HEADERS" in found.fix


def test_doctor_tells_of_workers_and_full_traces(service, api):
    service.backend.arrivals.add("default", "traces", Batch([]), [], late=0, over_limit=3)
    facts = api.get("/v1/diagnostics").json() | {"workers": 4}
    found = {found.check: found for found in running_service.examine(httpx.URL(service.url), facts)}
    assert "the 4 workers" in found["service"].message
    assert ("full traces: 3" in found["over_limit"].message, found["over_limit"].level) == (True, "problem")


def test_without_keys_a_foreign_host_or_origin_is_refused(start):
    service = start(allowed_hosts=("host.docker.internal",))
    ours = ["localhost", "LOCALHOST.:1", "127.0.0.1:6318", "[::1]:6318", "host.docker.internal:6318"]
    foreign = ["site.invalid", "localhost.site.invalid", "127.0.0.1.site.invalid", "site.invalid@localhost", ""]
    with http_client(service) as api:
        for method, path in (("GET", ALL), ("POST", "/v1/traces"), ("GET", "/openapi.json")):
            for names, status in ((ours, 200), (foreign, 403)):
                for headers in [{"host": name} for name in names] + [{"origin": f"http://{name}"} for name in names]:
                    assert api.request(method, path, headers=PROTOBUF | headers).status_code == status, headers
        assert "--allowed-host" in api.get(ALL, headers={"origin": "null"}).json()["detail"]
        key = new_key(service)
        assert api.get(ALL, headers=bearer(key) | {"host": "site.invalid"}).status_code == 200
        assert api.get("/healthz", headers={"host": "site.invalid"}).status_code == 200


def test_on_a_network_any_host_will_do_until_one_is_named():
    unnamed, named = (Hosts(allowed, "0.0.0.0", is_loopback=False) for allowed in ((), ("traj",)))
    assert unnamed.objection("box:6318", "http://box:6318") is named.objection("traj:6318", None) is None
    assert "Origin" in unnamed.objection("box:6318", "http://site.invalid")
    assert "Host" in named.objection("box:6318", None)


def test_listening_elsewhere_takes_a_key_or_the_flag(database):
    with pytest.raises(SetupError, match=r"keys create.*--allow-no-keys"):
        Gate(database, AccessSettings(), is_loopback=False)
    assert Gate(database, AccessSettings(allow_no_keys=True), is_loopback=False).is_open()
    secret, _ = Keys(database).create("acme", ["read"])
    gate = Gate(database, AccessSettings(), is_loopback=False)
    caller = gate.identify(secret)
    assert (caller.organization_id, caller.scopes) == ("acme", {"read"})
    with database.autocommit() as connection:
        connection.execute("DELETE FROM otel_traj.api_keys")
    assert not gate.is_open()
