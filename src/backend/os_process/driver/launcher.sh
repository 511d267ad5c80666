# shellcheck shell=sh
# Becomes the driver, or a block that the driver runs as a process of its own.
mkdir -p "$HOME" 2>/dev/null
# When memory runs out, blocks must go first.
{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
# shellcheck disable=SC3045 # every sh in use has -n
[ -z "$FUMEHOOD_DESCRIPTORS" ] || ulimit -n "$FUMEHOOD_DESCRIPTORS" 2>/dev/null
unset FUMEHOOD_DESCRIPTORS
exec "$@"
