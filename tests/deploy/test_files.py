"""The files of deploy/ without Docker or Kubernetes: their schemas, and their commands run as plain processes."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import click
import httpx
import pytest
import yaml

from otel_traj.search import local_model
from otel_traj_collector.cli import program as otel_traj_program
from otel_traj_collector.settings.service import DEFAULT_GRPC_PORT, Settings
from support import needs
from support.cli import started
from support.cli_in_process import otel_traj
from support.needs import ROOT
from support.ports import free_port
from support.spans import PROTOBUF, otlp
from support.varied_runs import VariedRuns
from support.waiting import wait_for

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
INSTRUCTIONS = [shlex.split(line) for line in DOCKERFILE.splitlines() if line[:1].isupper()]
IMAGE_VARIABLES = dict(pair.split("=") for name, *pairs in INSTRUCTIONS if name == "ENV" for pair in pairs)
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
KUSTOMIZATION = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())
OBJECTS = [
    o for name in KUSTOMIZATION["resources"] for o in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
]
PODS = {o["metadata"]["name"]: o["spec"]["template"] for o in OBJECTS if "template" in o["spec"]}
BOXES = {name: pod["spec"]["containers"][0] for name, pod in PODS.items()}
PROBES = ("startupProbe", "livenessProbe", "readinessProbe")
CONFIGS = {path.name: path for path in (ROOT / "otel-collector.yaml", DEPLOY / "collector-no-backend.yaml")}


@dataclass
class Container:
    image: str
    arguments: list
    variables: dict


CONTAINERS = {
    f"compose-{name}": Container(each["image"], each.get("command"), each.get("environment"))
    for name, each in COMPOSE.items()
} | {
    f"kubernetes-{name}": Container(box["image"], box["args"], {v["name"]: v.get("value") for v in box.get("env", [])})
    for name, box in BOXES.items()
}
OURS = [name for name, container in CONTAINERS.items() if container.image.startswith("otel-traj:")]
COLLECTORS = [name for name in CONTAINERS if name.endswith("collector")]


def collector_command(container):
    return [needs.otelcol(), *(f"--config={CONFIGS[Path(argument).name]}" for argument in container.arguments)]


def compose_config(**variables):
    command = [needs.program("docker-compose"), "--file", DEPLOY / "compose.yaml", "--env-file", os.devnull]
    return subprocess.run([*command, "config", "--format=json"], env=variables, capture_output=True, text=True)


@pytest.mark.parametrize(("version", "chosen"), [((3, 10, 9), False), ((3, 14, 1), True), ((3, 15, 0), False)])
def test_make_takes_only_a_python_that_the_embedded_server_has_a_wheel_for(tmp_path, version, chosen):
    (python := tmp_path / "python3").write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -c "import sys; sys.version_info = {version}; $2"\n'
    )
    python.chmod(0o755)
    (tmp_path / "python3.14").symlink_to(sys.executable)
    venv, env = tmp_path / "venv", {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    def make(*options):
        command = ["make", "-C", ROOT, f"VENV={venv}", f"{venv}/.created", *options]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    assert f"{'python3' if chosen else 'python3.14'} -m venv" in make("--dry-run").stdout
    if not chosen:
        assert "needs Python 3.11 to 3.14" in make(f"PYTHON={python}").stderr


def test_compose_accepts_its_file_whose_paths_exist_and_whose_ports_are_private():
    done = compose_config(POSTGRES_PASSWORD="p@ss/word", OTEL_TRAJ_API_KEY="key")
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    assert services["otel-traj"]["environment"]["PGPASSWORD"] == "p@ss/word"
    assert Path(*(services["otel-traj"]["build"][key] for key in ("context", "dockerfile"))).is_file()
    mounted = {v["target"]: Path(v["source"]) for v in services["collector"]["volumes"] if v["type"] == "bind"}
    assert [mounted[argument.split("=")[1]] for argument in services["collector"]["command"]] == [*CONFIGS.values()]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


@pytest.mark.parametrize("missing", ["POSTGRES_PASSWORD", "OTEL_TRAJ_API_KEY"])
def test_compose_has_no_default_secret(missing):
    done = compose_config(**{"POSTGRES_PASSWORD": "x", "OTEL_TRAJ_API_KEY": "x", missing: ""})
    assert done.returncode != 0
    assert missing in done.stderr


@pytest.mark.parametrize("version", ["1.31", "1.37"])
def test_the_manifests_fit_the_strict_schemas(version):
    from kubernetes_validate import ValidationError, validate

    files = {path.name for path in (DEPLOY / "kubernetes").iterdir()}
    assert files == {*KUSTOMIZATION["resources"], "kustomization.yaml"}
    for each in OBJECTS:
        validate(each, version, strict=True)
    with pytest.raises(ValidationError):
        validate(OBJECTS[0] | {"spec": OBJECTS[0]["spec"] | {"replica": 1}}, version, strict=True)


def test_selectors_ports_and_volumes_name_what_exists():
    for each in OBJECTS:
        name, selector = each["metadata"]["name"], each["spec"]["selector"]
        assert selector.get("matchLabels", selector) == PODS[name]["metadata"]["labels"]
        ports = {port["name"]: port["containerPort"] for port in BOXES[name].get("ports", [])}
        assert all(ports[port["targetPort"]] == port["port"] for port in each["spec"].get("ports", []))
        if "template" in each["spec"]:
            claims = [claim["metadata"] for claim in each["spec"].get("volumeClaimTemplates", [])]
            volumes = {volume["name"] for volume in PODS[name]["spec"]["volumes"] + claims}
            assert {mount["name"] for mount in BOXES[name]["volumeMounts"]} == volumes
            checks = [BOXES[name][probe].get("httpGet") or BOXES[name][probe]["tcpSocket"] for probe in PROBES]
            assert {check["port"] for check in checks} <= ports.keys()
    assert [port["containerPort"] for port in BOXES["otel-traj"]["ports"]] == [Settings.port, DEFAULT_GRPC_PORT]
    worker = BOXES["otel-traj-worker"]
    assert f"--metrics-port={worker['ports'][0]['containerPort']}" in worker["args"]


@pytest.mark.parametrize("name", PODS)
def test_pods_are_confined(name):
    pod, box = PODS[name]["spec"], BOXES[name]
    assert pod["enableServiceLinks"] is False  # OTEL_TRAJ_PORT=tcp://... would stop the service.
    assert pod["securityContext"]["runAsNonRoot"]
    assert ["USER", "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])] in INSTRUCTIONS
    assert box["securityContext"]["readOnlyRootFilesystem"]
    assert box["resources"]["limits"].keys() == box["resources"]["requests"].keys() == {"cpu", "memory"}


def test_images_are_of_the_versions_that_are_tested():
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    theirs = yaml.safe_load((ROOT / "collector/distribution/manifest.yaml").read_text())["dist"]["version"]
    assert {CONTAINERS[name].image.split(":")[1] for name in OURS} == {ours} == {KUSTOMIZATION["images"][0]["newTag"]}
    assert {CONTAINERS[name].image.split(":")[1] for name in COLLECTORS} == {theirs}


def test_the_image_is_built_from_files_that_exist_and_holds_the_default_model():
    copied = {path for name, *paths in INSTRUCTIONS if name == "COPY" and paths[0][0] != "-" for path in paths[:-1]}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / path).exists() for path in copied)
    model = [local_model.REPOSITORY, local_model.TOKENIZER, local_model.WEIGHTS]
    folder = IMAGE_VARIABLES[local_model.FOLDER_VARIABLE]
    assert f"hf download {' '.join(model)} --local-dir {folder} " in " ".join(DOCKERFILE.split())


@pytest.mark.parametrize("name", OURS)
def test_flags_and_variables_exist(name):
    def variables_of(command):
        return set(re.findall(r"OTEL_TRAJ_\w+", otel_traj(command, "--help").stdout))

    command, *arguments = CONTAINERS[name].arguments
    otel_traj_program.get_command(click.Context(otel_traj_program), command).make_context(command, arguments)
    assert CONTAINERS[name].variables.keys() <= variables_of(command) | {"PGPASSWORD"}
    assert IMAGE_VARIABLES.keys() <= variables_of("serve") | {"PATH", "HOME", local_model.FOLDER_VARIABLE}


@pytest.mark.parametrize("name", COLLECTORS)
@pytest.mark.parametrize("with_backend", [False, True])
def test_the_collectors_configuration_is_valid(name, with_backend, tmp_path):
    variables = CONTAINERS[name].variables
    assert variables.keys() <= set(re.findall(r"\$\{env:(\w+)", CONFIGS["otel-collector.yaml"].read_text()))
    binary, *configs = collector_command(CONTAINERS[name])
    environment = variables | {"OTEL_TRAJ_API_KEY": "key", "OTEL_TRAJ_COLLECTOR_QUEUE_DIR": str(tmp_path)}
    subprocess.run([binary, "validate", *configs[: 1 if with_backend else 2]], env=environment, check=True)


@pytest.mark.slow
def test_the_pods_commands_pass_their_probes_and_carry_a_run_from_collector_to_search(database_url, tmp_path, embedder):
    """Only addresses and folders differ from the manifests."""
    key = otel_traj("keys", "create", "--org=default", "--database-url", database_url).stdout.strip()
    port, worker_port, collector_port = (free_port() for _ in range(3))
    secret = {"OTEL_TRAJ_DATABASE_URL": database_url, "OTEL_TRAJ_PORT": port, "OTEL_TRAJ_GRPC_PORT": 0}
    container = CONTAINERS["kubernetes-otel-traj-collector"]
    collector_variables = container.variables | {
        "OTEL_TRAJ_URL": f"http://127.0.0.1:{port}",
        "OTEL_TRAJ_API_KEY": key,
        "OTEL_TRAJ_COLLECTOR_GRPC": "127.0.0.1:0",
        "OTEL_TRAJ_COLLECTOR_HTTP": f"127.0.0.1:{collector_port}",
        "OTEL_TRAJ_COLLECTOR_QUEUE_DIR": str(tmp_path),
    }
    command = collector_command(container)
    on_loopback = ["--metrics-host=127.0.0.1", f"--metrics-port={worker_port}"]
    with (
        started(*BOXES["otel-traj"]["args"], env=secret, stderr=None) as service,
        started(*BOXES["otel-traj-worker"]["args"], *on_loopback, env=secret, stderr=None) as worker,
        subprocess.Popen(command, env=collector_variables, stderr=subprocess.PIPE, text=True) as collector,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http,
    ):
        try:
            assert any("Everything is ready" in line for line in collector.stderr)
            body = otlp(VariedRuns(3).spans_of("agent"))
            http.post(f"http://127.0.0.1:{collector_port}/v1/traces", content=body, headers=PROTOBUF).raise_for_status()

            assert "listening" in service.stdout.readline()
            assert any("/metrics" in line for line in worker.stdout)
            for name, at in (("otel-traj", port), ("otel-traj-worker", worker_port)):
                for probe in PROBES:
                    # The kubelet has no key, and names the pod by its address.
                    url = f"http://127.0.0.1:{at}{BOXES[name][probe]['httpGet']['path']}"
                    assert http.get(url, headers={"Host": f"10.1.2.3:{at}"}).status_code == 200
            *_, script = COMPOSE["otel-traj"]["healthcheck"]["test"]
            exec(script.replace(f":{Settings.port}/", f":{port}/"))

            http.headers["Authorization"] = f"Bearer {key}"
            wait_for(lambda: [r for r in http.get("/v1/trajectories/").json() if r["processing"]["state"] == "done"])
            found = http.post("/v1/trajectories/search", json={"query": "Where is my order?"}).json()
            assert (found["mode"], len(found["results"])) == ("semantic", 1)
        finally:
            collector.kill()
