import json
import re

from support.cli_in_process import error_line, otel_traj
from support.keys import bearer
from support.stored_runs import rows


def test_a_key_is_created_listed_and_revoked_while_the_service_runs(service, api, database_url):
    env = {"OTEL_TRAJ_DATABASE_URL": database_url}
    assert "no keys" in otel_traj("keys", "list", env=env).stderr
    first = otel_traj("keys", "create", "--org", "acme", "--name", "Support bot", "--database-url", database_url)
    assert re.fullmatch(r"otraj_[A-Za-z0-9]{43}\n", first.stdout)
    assert "--org default" in first.stderr
    key = first.stdout.strip()
    other = otel_traj("keys", "create", "--org", "b", "--scope", "write,read", "--scope", "read", env=env).stdout
    assert api.get("/v1/trajectories/", headers=bearer(key)).status_code == 200

    listed = json.loads(otel_traj("keys", "list", "--json", env=env).stdout)
    assert [(each["organization_id"], each["name"], each["scopes"]) for each in listed] == [
        ("acme", "Support bot", ["ingest", "read", "write"]),
        ("b", None, ["read", "write"]),
    ]
    table = otel_traj("keys", "list", "--org", "acme", env=env).stdout
    assert re.fullmatch(rf"ID .*\n{listed[0]['id']} +acme +ingest,read,write +{key[-4:]} .* - +Support bot\n", table)
    stored = str(rows(service.backend.database, "SELECT k::text FROM otel_traj.api_keys k"))
    assert key[6:20] not in stored
    assert key[6:20].encode().hex() not in stored

    for _ in range(2):
        otel_traj("keys", "revoke", listed[0]["id"], env=env)
    assert "revoked" in api.get("/v1/trajectories/", headers=bearer(key)).json()["detail"]
    assert "stays closed" in otel_traj("keys", "revoke", other, env=env).stderr


def test_keys_are_kept_in_an_embedded_database_that_no_service_runs_on(data_dir):
    key = otel_traj("keys", "create", "--org", "default", "--data-dir", data_dir).stdout.strip()
    assert key[-4:] in otel_traj("keys", "list", "--data-dir", data_dir).stdout


def test_mistakes_get_one_line_and_make_no_key(database_url, tmp_path):
    env = {"OTEL_TRAJ_DATABASE_URL": database_url}
    for arguments, said in [
        (["create", "--org", ""], "--org"),
        (["create", "--org", "a b\n"], "--org"),
        (["create", "--org", "a", "--scope", "admin"], "no scope 'admin'"),
        (["create", "--org", "a", "--scope", ""], "no scope ''"),
        (["create", "--org", "a", "--name", "\x1b[2J"], "--name"),
        (["revoke", "key-0"], "no such key"),
        (["revoke", "\udcff"], "no such key"),
    ]:
        assert said in error_line("keys", *arguments, env=env)
    assert otel_traj("keys", "list", "--json", env=env).stdout == "[]\n"
    assert "no database in" in error_line("keys", "list", "--data-dir", tmp_path / "typo")
