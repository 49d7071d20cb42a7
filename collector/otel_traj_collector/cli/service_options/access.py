"""Who may use the service."""

from pathlib import Path

import click

from otel_traj.errors import SetupError
from otel_traj_collector.access.hosts import host_name
from otel_traj_collector.access.settings import AccessSettings
from otel_traj_collector.cli.service_options.kinds import Given, is_on, option, switch

OPTIONS: list[click.Parameter] = [
    switch("allow-no-keys", "Listen beyond this machine although there is no API key."),
    click.Option(
        ["--allowed-host"],
        metavar="NAME",
        multiple=True,
        envvar="OTEL_TRAJ_ALLOWED_HOST",
        show_envvar=True,
        help="A name under which a service without keys may be reached. Repeat it, or use commas.",
    ),
    option("tls-cert", "FILE", None, "Serve HTTP and gRPC over TLS, with this certificate chain (PEM)."),
    option("tls-key", "FILE", None, "The certificate's private key (PEM)."),
]


def read(given: Given) -> AccessSettings:
    hosts = [host.strip() for listed in given["allowed_host"] for host in listed.split(",")]
    return AccessSettings(
        tls_certificate=_file(given["tls_cert"]),
        tls_key=_file(given["tls_key"]),
        allow_no_keys=is_on(given, "allow-no-keys"),
        allowed_hosts=tuple(_name(host) for host in hosts if host),
    )


def _file(text: str | None) -> Path | None:
    return Path(text).expanduser().absolute() if text else None


def _name(host: str) -> str:
    if name := host_name(host):
        return name
    raise SetupError(f"--allowed-host must be a name such as host.docker.internal, not {host!r}.")
