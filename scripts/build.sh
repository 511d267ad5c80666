# shellcheck shell=bash
# Sourced by the scripts that compile, so that they share one build, outside the checkout.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/fumehood-build/target}
CARGO_TARGET_DIR=$(mkdir -p "$CARGO_TARGET_DIR" && cd "$CARGO_TARGET_DIR" && pwd)
export CARGO_TARGET_DIR
# Ours is maturin's, with one more step.
export MATURIN_NO_MISSING_BUILD_BACKEND_WARNING=1

# Runs cargo in the one profile that all the scripts use.
release_cargo() {
    cargo "$1" --release --locked --manifest-path "$root/Cargo.toml" "${@:2}"
}

# Runs `release_cargo` while the guests are built beside it. cargo would build them too, but would hide their
# progress, and would not start on them at once. Its own attempt waits for this one.
release_cargo_beside_guests() {
    local guests status=0
    if [[ -n ${FUMEHOOD_BUNDLE:-} ]]; then
        release_cargo "$@"
        return
    fi
    # A shell's background jobs would ignore Ctrl-C, and a process substitution does not.
    : < <(exec python3 "$root/runtimes/build.py" >/dev/null)
    guests=$!
    release_cargo "$@" || status=$?
    ((status == 0)) || kill -INT "$guests" 2>/dev/null || true
    wait "$guests" || ((status != 0)) || status=1
    return "$status"
}
