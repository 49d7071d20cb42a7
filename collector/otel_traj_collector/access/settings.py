"""The settings of access. This module needs nothing from the [server] extra."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NoReturn, get_args

from otel_traj.errors import SetupError

Scope = Literal["ingest", "read", "write"]
SCOPES: tuple[Scope, ...] = get_args(Scope)


@dataclass(frozen=True)
class AccessSettings:
    """`allowed_hosts` are names as `hosts.host_name` spells them."""

    tls_certificate: Path | None = None
    tls_key: Path | None = None
    allow_no_keys: bool = False
    allowed_hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.tls_certificate and self.tls_key:
            _check_pair(self.tls_certificate, self.tls_key)
        elif self.tls_certificate or self.tls_key:
            raise SetupError("TLS needs both --tls-cert and --tls-key. Give the other one too.")


def _check_pair(certificate: Path, key: Path) -> None:
    for option, path in (("--tls-cert", certificate), ("--tls-key", key)):
        try:
            path.open("rb").close()
        except OSError as error:
            raise SetupError(f"Cannot read {path}: {error.strerror}. Give {option} a PEM file.") from None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password=_refuse_passphrase)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise SetupError("--tls-key is not the key of --tls-cert. Give a pair that belongs together.") from None
        raise SetupError(
            f"Cannot use --tls-cert and --tls-key ({error.reason or 'not PEM'}). "
            "Give the first a certificate chain and the second its private key, both in PEM, saved as ASCII or UTF-8."
        ) from None


def _refuse_passphrase() -> NoReturn:
    raise SetupError("--tls-key has a passphrase. Remove it with `openssl pkey -in KEY -out NEW_KEY`.")
