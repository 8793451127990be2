# shellcheck shell=bash
# What the project's scripts share. Sourcing it moves to the project's root.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
target=${CARGO_TARGET_DIR:-$PWD/target}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs the Debian packages that are missing.
need_packages() {
    local package missing=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    as_root apt-get -qq update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

need_compiler() {
    need_packages gcc libc6-dev ca-certificates tzdata
}

# Installs the npm packages of a directory.
need_node_packages() {
    command -v npm >/dev/null || { echo "this needs Node.js 26 or later, with npm" >&2; return 1; }
    [ "$1/node_modules/.package-lock.json" -nt "$1/package-lock.json" ] ||
        npm ci --prefix "$1" --engine-strict --no-audit --no-fund --loglevel error >/dev/null
}

# Installs a requirements file into an environment of that name under the target directory.
need_python_packages() {
    local environment=$target/python/$1
    cmp -s "$2" "$environment/requirements.txt" && return
    need_packages python3-venv python3-dev
    python3 -m venv "$environment"
    "$environment/bin/pip" install --quiet --disable-pip-version-check --no-compile -r "$2"
    cp "$2" "$environment/requirements.txt"
}

# Waits up to a minute and a half for a command to succeed.
wait_until() {
    local deadline=$((SECONDS + 90))
    until "$@" >/dev/null 2>&1; do
        [ $SECONDS -lt $deadline ] || { echo "gave up waiting for: $*" >&2; "$@"; return 1; }
        sleep 0.3
    done
}
