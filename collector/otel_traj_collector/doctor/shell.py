"""The usual mistakes in the OTEL_* settings, which an agent started from this shell would inherit."""

from collections.abc import Iterator, Mapping

import httpx

from otel_traj_collector.doctor.findings import THIS_HOST, Finding, Level, is_listening, port_of

_OTLP = "OTEL_EXPORTER_OTLP"
_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_COLLECTOR_PORTS = (4317, 4318)
_LENGTH_LIMITS = ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT")


def examine(environment: Mapping[str, str], service: httpx.URL, grpc_port: int | None) -> list[Finding]:
    settings = {name: value.strip() for name, value in environment.items() if value.strip()}
    found = [*_switches(settings)]
    for signal in ("TRACES", "LOGS"):
        found += [finding for finding in _destination(settings, signal, service, grpc_port) if finding not in found]
    found += _missing_key(settings, service, grpc_port)
    return found or [Finding("shell", "ok", "This shell's OTEL_* settings have none of the usual mistakes.")]


def _finding(level: Level, message: str, fix: str) -> Finding:
    return Finding("shell", level, message, fix)


def _switches(settings: Mapping[str, str]) -> Iterator[Finding]:
    if settings.get("OTEL_SDK_DISABLED", "").lower() == "true":
        yield _finding("problem", "OTEL_SDK_DISABLED switches all telemetry off.", "Unset it.")
    if "otlp" not in settings.get("OTEL_TRACES_EXPORTER", "otlp"):
        yield _finding("warning", "OTEL_TRACES_EXPORTER names no OTLP exporter.", "Set it to otlp.")
    if (sampler := settings.get("OTEL_TRACES_SAMPLER", "always_on")).lower().endswith(("always_off", "traceidratio")):
        yield _finding("warning", f"OTEL_TRACES_SAMPLER={sampler} drops runs.", "Set it to always_on.")
    for name in filter(settings.get, _LENGTH_LIMITS):
        yield _finding("warning", f"{name} cuts long prompts short.", "Unset it.")
    if "CLAUDE_CODE_ENABLE_TELEMETRY" in settings and "otlp" not in settings.get("OTEL_LOGS_EXPORTER", ""):
        message = "Claude Code's telemetry is on, but it exports no log records unless it is told to."
        yield _finding("warning", message, "Set OTEL_LOGS_EXPORTER=otlp.")
    if (content := settings.get(_CONTENT, "")).lower() in ("true", "1"):
        message = f"{_CONTENT}={content} means no content to instrumentation that follows the current conventions."
        yield _finding("warning", message, "Set it to SPAN_ONLY, unless your instrumentation's manual asks for true.")
    elif content.upper() == "EVENT_ONLY" and settings.get("OTEL_LOGS_EXPORTER") == "none":
        message = f"{_CONTENT} puts content in log records, but OTEL_LOGS_EXPORTER is none."
        yield _finding("problem", message, "Set OTEL_LOGS_EXPORTER=otlp.")


def _missing_key(settings: Mapping[str, str], service: httpx.URL, grpc_port: int | None) -> list[Finding]:
    endpoint = settings.get(f"{_OTLP}_TRACES_ENDPOINT") or settings.get(f"{_OTLP}_ENDPOINT", "")
    headers = settings.get(f"{_OTLP}_TRACES_HEADERS") or settings.get(f"{_OTLP}_HEADERS", "")
    is_direct = any(f"{service.host}:{port}" in endpoint for port in (port_of(service), grpc_port))
    if "OTEL_TRAJ_API_KEY" not in settings or not is_direct or "authorization" in headers.lower():
        return []
    fix = f'Set {_OTLP}_HEADERS="authorization=Bearer%20$OTEL_TRAJ_API_KEY".'
    return [_finding("warning", "OpenTelemetry's exporters do not read OTEL_TRAJ_API_KEY, and send no key.", fix)]


def _destination(settings: Mapping[str, str], signal: str, service: httpx.URL, grpc_port: int | None) -> list[Finding]:
    own_name = f"{_OTLP}_{signal}_ENDPOINT"
    name = own_name if own_name in settings else f"{_OTLP}_ENDPOINT"
    if name not in settings:
        return []
    protocol = settings.get(f"{_OTLP}_{signal}_PROTOCOL") or settings.get(f"{_OTLP}_PROTOCOL")
    base, path = str(service).rstrip("/"), f"/v1/{signal.lower()}"
    fix = f"Set {name}={base}{path if name == own_name else ''} and {_OTLP}_PROTOCOL=http/protobuf."
    try:
        target = httpx.URL(settings[name] if "://" in settings[name] else f"http://{settings[name]}")
    except httpx.InvalidURL:
        return [_finding("problem", f"{name} is not a URL.", fix)]
    port = port_of(target)
    is_local = target.host in THIS_HOST
    on_its_host = target.host == service.host or (is_local and service.host in THIS_HOST)
    if on_its_host and port == port_of(service):
        if "://" in settings[name] and target.scheme != service.scheme:
            return [_finding("problem", f"{name} has {target.scheme}://, and the service {service.scheme}://.", fix)]
        return _to_http_port(name, target, protocol, path if name == own_name else None, fix)
    if on_its_host and port == grpc_port:
        if protocol and protocol.startswith("http"):
            return [_finding("problem", f"{name} sends HTTP to the gRPC port {port}.", fix)]
        return []
    if is_local and port in _COLLECTOR_PORTS and not is_listening(target.host, port):
        return [_finding("problem", f"{name} has port {port}, which is a Collector's, and none runs.", fix)]
    message = f"{name} points to {target.host}:{port}, not to this service."
    return [_finding("warning", message, f"That is right for a Collector that forwards here. If not: {fix}")]


def _to_http_port(name: str, target: httpx.URL, protocol: str | None, path: str | None, fix: str) -> list[Finding]:
    """`path` is what the URL must end in, or None if exporters add that themselves."""
    given = target.path.rstrip("/")
    if protocol == "grpc":
        return [_finding("problem", f"{name} sends gRPC to the HTTP port {port_of(target)}.", fix)]
    if path and not given.endswith(path):
        return [_finding("problem", f"{name} is used as it stands, and lacks {path}.", fix)]
    if not path and given.endswith(("/v1/traces", "/v1/logs")):
        return [_finding("problem", f"{name} ends in {given}, and exporters add the path again.", fix)]
    if not protocol:
        return [_finding("warning", f"{name} has the HTTP port, but some SDKs send gRPC unless told otherwise.", fix)]
    return []
