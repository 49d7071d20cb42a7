import re

from fastapi.openapi.models import OpenAPI
from jsonschema import Draft202012Validator

ALL = "/v1/trajectories/"


def test_the_document_is_valid_and_has_every_route(api):
    response = api.get("/openapi.json")
    document = response.json()
    OpenAPI.model_validate(document)
    schemas = document["components"]["schemas"]
    for schema in schemas.values():
        Draft202012Validator.check_schema(schema)
    assert set(re.findall(r'"\$ref":"([^"]+)"', response.text)) == {f"#/components/schemas/{name}" for name in schemas}
    assert {"Trajectory", "Data", "Turn", "Message"} <= set(schemas)
    assert {path: set(methods) for path, methods in document["paths"].items()} == {
        "/v1/traces": {"post"},
        "/v1/logs": {"post"},
        "/v1/metrics": {"post"},
        "/v1/diagnostics": {"get"},
        "/v1/feedback": {"post"},
        "/v1/playbook": {"get"},
        "/v1/playbooks": {"get"},
        "/v1/playbooks/{id}": {"get"},
        **{f"/v1/playbooks/{{id}}/{change}": {"post"} for change in ("learn", "edit", "promote", "stop", "rollback")},
        "/v1/conversations": {"get"},
        "/v1/conversations/{id}": {"get"},
        ALL: {"get", "post"},
        ALL + "search": {"post"},
        ALL + "recall": {"post"},
        ALL + "rank": {"post"},
        ALL + "prune": {"post"},
        ALL + "erase": {"post"},
        ALL + "stats": {"get"},
        ALL + "ids": {"get"},
        ALL + "failures": {"get"},
        ALL + "failures/explain": {"post"},
        ALL + "wait": {"post"},
        ALL + "export": {"get"},
        ALL + "import": {"post"},
        ALL + "import/files": {"post"},
        ALL + "{id}": {"get", "patch", "delete"},
        ALL + "{id}/reward": {"post"},
        ALL + "{id}/process": {"post"},
        ALL + "{id}/similar": {"get"},
        "/healthz": {"get"},
        "/readyz": {"get"},
        "/metrics": {"get"},
    }
    parameters = {parameter["name"]: parameter["schema"] for parameter in document["paths"][ALL]["get"]["parameters"]}
    assert parameters["limit"] == {"type": "integer", "minimum": 1, "maximum": 1000, "default": 50}
    assert len(parameters) == 21


def test_replies_match_their_schemas(api, create):
    document = api.get("/openapi.json").json()
    known = create(data={"task": "Refund a parcel"}, reward=1)["id"]
    calls = [
        ("post", ALL + "{id}/process", known, None),
        ("get", ALL, "", None),
        ("get", ALL + "stats", "", None),
        ("get", ALL + "failures", "", None),
        ("post", ALL + "search", "", {"query": "refund"}),
        ("post", ALL + "search", "", {}),
        ("post", ALL + "recall", "", {"query": "refund"}),
        ("get", ALL + "{id}", "unknown", None),
        ("post", ALL + "{id}/reward", "unknown", {"reward": 1}),
        ("get", "/readyz", "", None),
        ("get", "/v1/diagnostics", "", None),
    ]
    for method, path, trajectory_id, body in calls:
        response = api.request(method, path.format(id=trajectory_id), json=body)
        assert not response.is_server_error
        declared = document["paths"][path][method]["responses"][str(response.status_code)]
        schema = declared["content"][response.headers["content-type"]]["schema"]
        Draft202012Validator(schema | {"components": document["components"]}).validate(response.json())
