"""Walks the pages' routes, which the OpenAPI document leaves out."""

import re

import pytest
import trustme
from fastapi.routing import iter_route_contexts

from otel_traj.store.keys import Keys, Sessions
from otel_traj_collector.access.routes import is_page
from otel_traj_collector.server.app import create_app
from support.keys import bearer, http_client, new_key
from support.stored_runs import run_data

HTML = {"accept": "text/html"}
SECRET = "zanzibar"
FORM = {"reward": "1", "add": "taken"}


def routes(service, trajectory_id="trajectory-1", *, pages=True):
    """Those that ask for a key, as (method, URL)."""
    return [
        (method, re.sub(r"\{.*?\}", trajectory_id, route.path))
        for route in iter_route_contexts(create_app(service.backend).routes)
        for method in route.methods - {"HEAD"}
        if is_page(route.path) == pages and route.path not in ("/sign-in", "/sign-out")
    ]


def session(api, key):
    answer = api.post("/sign-in", data={"key": key})
    api.cookies.clear()
    return {"cookie": answer.headers["set-cookie"].partition(";")[0]}


def test_every_page_refuses_no_session_an_ended_one_and_a_wrong_scope(service, api):
    key, revoked, reader = new_key(service), new_key(service), session(api, new_key(service, scopes=["read"]))
    good, ended = session(api, key), session(api, revoked)
    Keys(service.backend.database).revoke(revoked)
    name, _, token = good["cookie"].partition("=")
    expired = Sessions(service.backend.database).begin(key, lifetime_s=-1)
    invalid = [{}, ended, bearer(token), *({"cookie": f"{name}={value}"} for value in (expired, key, "x"))]
    ingest = bearer(new_key(service, scopes=["ingest"]))
    walked = routes(service)
    assert {"GET", "POST"} == {method for method, _ in walked}
    for method, url in walked:
        is_change = method == "POST" or url.endswith("/delete")
        for headers in invalid:
            refused = api.request(method, url, headers=HTML | headers)
            assert (refused.status_code, refused.headers["location"][:8]) == (303, "/sign-in"), (method, url)
        assert api.request(method, url).status_code == (200 if url == "/" else 401)
        assert api.request(method, url, headers=HTML | ingest).status_code == 403
        assert (api.request(method, url, headers=HTML | reader).status_code == 403) == is_change
        own = api.request(method, url, params={"organization": "default"}, headers=HTML | good)
        # This service has no judge to ask for causes.
        allowed = (409,) if url == "/failures/explain" else (200, 404, 422, *[303] * is_change)
        assert own.status_code in allowed, (method, url)


def test_a_copied_cookie_ends_with_its_session_on_every_replica(start, service, api):
    key = new_key(service)
    signed_out, replaced, elsewhere = (session(api, key) for _ in range(3))
    assert api.post("/sign-out", headers=signed_out).status_code == 303
    assert api.post("/sign-in", data={"key": key}, headers=replaced).status_code == 303
    # Replicas share an address, which is part of the cookie's name.
    headers = HTML | {"host": service.url.partition("://")[2]}
    with http_client(start()) as replica:
        for client in (api, replica):
            answers = [client.get("/", headers=headers | cookie) for cookie in (signed_out, replaced, elsewhere)]
            assert [answer.status_code for answer in answers] == [303, 303, 200]


def test_no_route_acts_for_a_page_of_another_organisation(service, api):
    record = service.backend.records.create("acme", "support", run_data("Task"))
    headers = HTML | session(api, new_key(service, "acme"))
    for method, url in [*routes(service, record.id), ("POST", "/sign-out")]:
        stale = api.request(method, url, params={"organization": "rival"}, data=FORM, headers=headers)
        assert (stale.status_code, "signed in to acme" in stale.text) == (409, True), (method, url)
        if method == "POST" and url != "/sign-out":
            assert api.post(url, data=FORM, headers=headers).status_code == 422, url
    assert service.backend.records.get("acme", record.id) == record
    assert api.get("/", headers=headers).status_code == 200


def test_a_session_opens_no_api_route(service, api):
    cookie = session(api, new_key(service))
    for method, url in routes(service, pages=False):
        if url.startswith(("/v1/", "/mcp", "/otel/", "/api/")):
            assert api.request(method, url, headers=HTML | cookie).status_code == 401, (method, url)


@pytest.mark.parametrize("has_keys", [False, True])
def test_forms_from_other_sites_and_ports_change_nothing(service, api, has_keys):
    record = service.backend.records.create("default", "support", run_data("Task"))
    cookie = session(api, new_key(service)) if has_keys else {}
    forms = [url for method, url in routes(service, record.id) if method == "POST"]
    for url in (*forms, "/sign-in", "/sign-out"):
        for sender in (
            {"origin": "http://127.0.0.1:1", "sec-fetch-site": "same-site"},
            {"origin": "http://127.0.0.1:1"},
            {"origin": "null"},
            {"sec-fetch-site": "cross-site"},
        ):
            refused = api.post(url, data=FORM, headers=HTML | cookie | sender)
            assert (refused.status_code, "Another site" in refused.text) == (403, True), (url, sender)
    assert service.backend.records.get("default", record.id) == record
    assert api.post("/sign-out", headers={"origin": service.url}).status_code == 303


def test_another_organisation_neither_sees_nor_changes_anything_through_pages(service, api):
    data = run_data(f"Go to {SECRET}", group=SECRET, tools_used=[SECRET], models=[SECRET])
    record = service.backend.records.create("acme", SECRET, data)
    ours, theirs = (HTML | session(api, new_key(service, name)) for name in ("acme", "rival"))
    for url in ("/", "/rows", "/suggestions", "/export"):
        assert SECRET in api.get(url, headers=ours).text
    for method, url in routes(service, record.id):
        for query in ({}, {"q": "go"}, {"a": record.id, "b": record.id}):
            answer = api.request(method, url, params=query | {"organization": "rival"}, data=FORM, headers=theirs)
            assert (answer.status_code < 500, SECRET in answer.text) == (True, False), (method, url)
    assert service.backend.records.get("acme", record.id) == record


def test_a_runs_neighbours_and_group_are_of_its_own_organisation(service, api):
    def add(organization, task):
        return service.backend.records.create(organization, "support", run_data(task, group="shared")).id

    older, own, newer = add("acme", f"Go to {SECRET}"), add("rival", "Go to town"), add("acme", f"Go to {SECRET}")
    theirs = HTML | session(api, new_key(service, "rival"))
    for method, url in routes(service, own):
        for query in ({}, {"q": "go"}, {"group": "shared"}, {"after": newer}, {"a": own, "b": older}):
            if method == "GET":
                answer = api.get(url, params=query, headers=theirs)
                shown = answer.text + answer.headers.get("location", "")
                assert [each for each in {SECRET, older, newer} - {*query.values()} if each in shown] == [], url
    assert api.get("/compare", params={"a": own, "b": older}, headers=theirs).status_code == 404


def test_signing_in_leads_only_to_this_service(service, api):
    key = new_key(service)
    foreign = ["//example.invalid", "/\\example.invalid", "/\t/example.invalid", "https://example.invalid", "/\n", ""]
    for target in ("/overview?tag=a%20b", *foreign):
        answer = api.post("/sign-in", data={"key": key, "next": target})
        assert answer.headers["location"] == ("/" if target in foreign else target)
    for unusable in ("", new_key(service, scopes=["ingest"]), new_key(service, revoked=True), "x" * 2**17):
        refused = api.post("/sign-in", data={"key": unusable})
        assert (refused.status_code in (403, 413), "set-cookie" in refused.headers) == (True, False)


def test_the_cookie_hides_the_key_and_is_secure_under_tls(start, service, api, tmp_path):
    key = new_key(service)
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "tls.pem")
    with http_client(start(tls_certificate=pem, tls_key=pem)) as secure:
        for client, headers, is_secure in (
            (api, {}, False),
            (api, {"x-forwarded-proto": "https"}, True),
            (secure, {}, True),
        ):
            cookie = client.post("/sign-in", data={"key": key}, headers=headers).headers["set-cookie"]
            flags = set(cookie.split("; "))
            assert ({"HttpOnly", "SameSite=lax"} <= flags, "Secure" in flags, key in cookie) == (True, is_secure, False)
