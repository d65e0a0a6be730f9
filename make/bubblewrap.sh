#!/bin/sh
# Links .tools/bubblewrap/bwrap to bubblewrap, installing it if this machine has none.
set -eu
tools="$PWD/.tools"

link_installed() {
    for bwrap in "$(command -v bwrap || true)" "$tools/bubblewrap-conda/bin/bwrap"; do
        if [ -x "$bwrap" ]; then
            mkdir -p "$tools/bubblewrap"
            ln -sfn "$bwrap" "$tools/bubblewrap/bwrap"
            exit 0
        fi
    done
}

has() { command -v "$1" >/dev/null; }

apt_install() {
    "$@" apt-get update -qq
    "$@" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends bubblewrap
}

link_installed
if has apt-get && [ "$(id -u)" = 0 ]; then
    apt_install
elif has micromamba; then
    micromamba create -q -y -p "$tools/bubblewrap-conda" -c conda-forge bubblewrap
elif has apt-get && sudo -n true 2>/dev/null; then
    apt_install sudo
fi
link_installed
echo "The tests need bubblewrap's bwrap. Install bubblewrap or micromamba, and try again." >&2
exit 1
