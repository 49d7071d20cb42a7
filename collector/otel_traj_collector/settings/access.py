"""Who may use the service: scopes, and the hosts and origins that a service without keys answers."""

import re
import ssl
from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Literal, NoReturn, get_args

from otel_traj.errors import SetupError

Scope = Literal["ingest", "read", "write"]
SCOPES: tuple[Scope, ...] = get_args(Scope)

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_][a-z0-9_.-]{0,252}))(?::[0-9]{1,5})?")


@dataclass(frozen=True)
class AccessSettings:
    """`allowed_hosts` are names as `host_name` spells them."""

    tls_certificate: Path | None = None
    tls_key: Path | None = None
    allow_no_keys: bool = False
    allowed_hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.tls_certificate and self.tls_key:
            _check_pair(self.tls_certificate, self.tls_key)
        elif self.tls_certificate or self.tls_key:
            raise SetupError("TLS needs both --tls-cert and --tls-key. Give the other one too.")


def host_name(authority: str) -> str | None:
    """The name in `name:port`, in lower case and without brackets. None if it is malformed."""
    match = _AUTHORITY.fullmatch(authority.lower())
    return (match[1] or match[2].removesuffix(".")) if match else None


class Hosts:
    """Guards a service without keys against web pages.

    Any page can send requests to this machine, and by pointing its own name here (DNS rebinding) it can read the
    answers too. The browser then names the page's site in Origin or Host.
    """

    def __init__(self, allowed: Collection[str], listening_on: str, *, is_loopback: bool) -> None:
        self._names = {"localhost", listening_on.lower(), *allowed}
        # On a network the service goes by names that it cannot know, unless it is told them.
        self._any_host = not is_loopback and not allowed

    def objection(self, host: str | None, origin: str | None) -> str | None:
        """Why a request with these headers is foreign, if it is."""
        found = self.foreign(host, origin)
        return found and _refused(*found)

    def foreign(self, host: str | None, origin: str | None) -> tuple[str, str] | None:
        """The name and value of the header that is foreign, if one is."""
        if host is not None and not self._any_host and not self._is_ours(host):
            return "Host", host
        if origin is not None:
            authority = origin.partition("://")[2]
            if not self._is_ours(authority) and authority != host:
                return "Origin", origin
        return None

    def _is_ours(self, authority: str) -> bool:
        if (name := host_name(authority)) is None:
            return False
        try:
            address = ip_address(name)
        except ValueError:
            return name in self._names
        return address.is_loopback or address.is_unspecified or name in self._names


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


def _refused(header: str, value: str) -> str:
    return (
        f"The service has no keys, so it refuses the {header} {value[:80]!r}. "
        "Start it with --allowed-host for that name, or create a key with `otel-traj keys create`."
    )
