#!/bin/sh
# Builds the Collector of manifest.yaml, unless it is built already, and prints its path.
# With --path it only prints the path. The binary lies outside the checkout, so that fresh clones find it.
set -eu
manifest=$(cd "$(dirname "$0")" && pwd)/manifest.yaml
folder=${XDG_CACHE_HOME:-$HOME/.cache}/otel-traj/collector/$(printf %s "${GOFLAGS:-}" | cat "$manifest" - | cksum | tr ' ' -)
binary=$folder/otelcol-traj

if [ "${1:-}" != --path ] && [ ! -x "$binary" ]; then
  command -v go > /dev/null || { echo "Building the Collector needs Go: install it from https://go.dev/dl" >&2; exit 1; }
  release=$(sed -n 's/^  version: \([0-9.]*\).*/\1/p' "$manifest")
  mkdir -p "$folder"
  scratch=$(mktemp -d "$folder/build.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  trap 'exit 1' INT TERM
  (cd "$scratch" && go run "go.opentelemetry.io/collector/cmd/builder@v$release" --config "$manifest") >&2
  mv "$scratch/generated/otelcol-traj" "$binary"
fi
echo "$binary"
