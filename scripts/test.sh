#!/bin/sh
# Installs what the tests need, ffmpeg and Chromium, if it is missing. Then runs them, with any arguments for cargo test.
set -eu
cd "$(dirname "$0")/.."

has() {
    command -v "$1" >/dev/null
}

missing=
has ffmpeg && has ffprobe || missing=ffmpeg
has "${CHROMIUM:-chromium}" || has chromium-browser || has google-chrome || missing="$missing chromium"

if [ -n "$missing" ]; then
    if [ "$(id -u)" = 0 ]; then as_root=; else as_root=sudo; fi
    if has apt-get; then
        $as_root apt-get update -q
        # shellcheck disable=SC2086
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends $missing
    elif has brew; then
        # shellcheck disable=SC2086
        brew install $missing
    else
        echo "The tests need these programs on the PATH: $missing" >&2
        exit 1
    fi
fi
exec cargo test --locked "$@"
