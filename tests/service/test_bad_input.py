import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_traj.store.records.trajectories import Records
from otel_traj_collector.http.bodies import MAX_BODY_BYTES
from otel_traj_collector.http.inputs import MAX_DEPTH, Page

ALL = "/v1/trajectories/"
LONG = "x" * 513


def refusal(response):
    problem = response.json()
    assert set(problem) == {"detail", "field"}, response.text
    assert problem["detail"].startswith(problem["field"] or "")
    return response.status_code, problem["field"]


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


def test_a_bad_query_parameter_is_named(api):
    bad = {
        "limit": ["0", "1001", "ten", "1.5", "9" * 5000],
        "min_score": ["nan", "inf", "2", ""],
        "since": ["yesterday", "2026-13-01", "0001-01-01T00:00+14:00", "\0"],
        "status": ["faild"],
        "outcome": ["great"],
        "agent_id": [LONG, ""],
        "include_data": ["perhaps"],
        "agent": ["misspelt"],
        "tag": [["a", "b"]],
    }
    for name, values in bad.items():
        for value in values:
            for path in (ALL, ALL + "stats"):
                assert refusal(api.get(path, params={name: value})) == (422, name), value


def test_a_bad_field_is_named_and_changes_nothing(api, create):
    record = create(reward=0.5, outcome_score=0.5)
    one = ALL + record["id"]
    not_numbers = ["NaN", "Infinity", "-Infinity", "1e999", "9" * 400, '"1"', "true"]
    cases = [
        ("POST", ALL, '{"data": {}}', "agent_id"),
        ("POST", ALL, '{"agent_id": "a"}', "data"),
        ("POST", ALL, '{"agent_id": "a", "data": []}', "data"),
        ("POST", ALL, f'{{"agent_id": "{LONG}", "data": {{}}}}', "agent_id"),
        ("POST", ALL, '{"agent_id": "a", "data": {}, "organization_id": "b"}', "organization_id"),
        ("POST", ALL, "[]", "body"),
        ("PATCH", one, '{"data": null}', "data"),
        ("PATCH", one, f'{{"data": {nested(MAX_DEPTH + 1)}}}', "data"),
        ("PATCH", one, '{"outcome_score": 1.01}', "outcome_score"),
        ("PATCH", one, f'{{"tags": ["a", "{LONG}"]}}', "tags"),
        ("POST", one + "/reward", '{"reward": null}', "reward"),
        ("POST", ALL + LONG + "/reward", '{"reward": 1}', "id"),
        ("POST", ALL + "search", "{}", "query"),
        ("POST", ALL + "search", '{"query": ""}', "query"),
        ("POST", ALL + "search", '{"query": " \\n"}', "query"),
        ("POST", ALL + "search", '{"query": "a", "limit": 0}', "limit"),
        ("POST", ALL + "search", '{"query": "a", "until": "soon"}', "until"),
        ("POST", ALL + "search", '{"query": "a", "min_score": NaN}', "min_score"),
        *[("POST", one + "/reward", f'{{"reward": {text}}}', "reward") for text in not_numbers],
        *[
            ("PATCH", one, f'{{"{name}": {text}}}', name)
            for text in not_numbers
            for name in ("reward", "outcome_score")
        ],
    ]
    for method, path, body, field in cases:
        assert refusal(api.request(method, path, content=body)) == (422, field), body
    assert api.get(ALL).json() == [record]


def test_malformed_json_is_400(api):
    for body in ["", "{", b"\xff\x00", "[" * 100_000, nested(100_000), '{"a": ' + "9" * 5000 + "}"]:
        assert refusal(api.post(ALL, content=body)) == (400, None)


def test_unknown_things_have_the_same_error_body(api):
    for unknown in ("trajectory-none", "a%00b", "%ED%A0%80", LONG):
        for method, suffix in [("GET", ""), ("PATCH", ""), ("DELETE", ""), ("POST", "/process")]:
            assert refusal(api.request(method, ALL + unknown + suffix, content="{}")) == (404, None)
    assert refusal(api.get(ALL, params={"after": "a\0b"})) == (404, None)
    assert refusal(api.get("/docs")) == (404, "path")
    assert refusal(api.put(ALL)) == (405, None)


def test_awkward_data_is_kept(api):
    data = f'{{"task": "a\\u0000b", "half": "\\ud800", "nan": NaN, "big": {10**40}, "deep": {nested(MAX_DEPTH - 1)}}}'
    record = api.post(ALL, content=f'{{"agent_id": "a\\u0000\\udc00", "data": {data}}}').json()
    deep = json.loads(nested(MAX_DEPTH - 1))
    assert record["data"] == {"task": "a\0b", "half": "\ufffd", "nan": None, "big": 10**40, "deep": deep}
    assert api.get(ALL, params={"agent_id": "a\0\ufffd"}).json() == [record]
    assert api.post(f"{ALL}{record['id']}/process").json()["searchable_summary"]
    for query in ["\0", "\ud800", "' & !(\\", " ".join(f"w{n}" for n in range(15_000))]:
        assert api.post(ALL + "search", content=json.dumps({"query": query})).status_code == 200


def test_an_oversized_body_is_413(api):
    spaces = b" " * (MAX_BODY_BYTES + 1)
    assert refusal(api.post(ALL, content=spaces)) == (413, None)
    assert refusal(api.post(ALL, content=gzip.compress(spaces, 1), headers={"Content-Encoding": "gzip"})) == (413, None)


def test_a_form_on_another_site_cannot_post(api):
    headers = {"Origin": "http://elsewhere.invalid", "Content-Type": "text/plain"}
    assert refusal(api.post(ALL, content='{"agent_id": "a", "data": {}}', headers=headers)) == (403, None)
    headers["Origin"] = "http://localhost:3000"
    assert refusal(api.post(ALL, content='{"agent_id": "a", "data": {}}', headers=headers)) == (415, None)


def test_a_bug_is_logged_without_its_message(api, monkeypatch, caplog):
    def fail(self, organization_id, agent_id, data):
        raise KeyError(data["task"])

    monkeypatch.setattr(Records, "create", fail)
    assert refusal(api.post(ALL, json={"agent_id": "a", "data": {"task": "private words"}})) == (500, None)
    assert "KeyError" in caplog.text
    assert "private words" not in caplog.text


@pytest.mark.slow
def test_no_value_in_any_field_is_a_server_error(api, create):
    one = ALL + create()["id"]
    text = st.text(st.characters() | st.sampled_from("\0\ud800"), max_size=8)
    scalars = st.none() | st.booleans() | st.floats() | st.integers(-(10**30), 10**30) | text
    values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(text, inner), max_leaves=4)
    routes = [
        ("POST", ALL, {"agent_id": "a", "data": {}}, ["agent_id", "data"]),
        ("PATCH", one, {}, ["data", "reward", "outcome_score", "tags"]),
        ("POST", one + "/reward", {}, ["reward"]),
        ("POST", ALL + "search", {"query": "a"}, ["query", *Page.__struct_fields__]),
    ]

    @settings(max_examples=30)
    @given(values)
    def check(value):
        for method, path, valid, fields in routes:
            for field in fields:
                response = api.request(method, path, content=json.dumps(valid | {field: value}))
                assert response.status_code in (200, 422), (path, field, response.text)

    check()
