# shellcheck shell=sh
# Runs the block in the container, then ends every process of the block's user.
mkdir -p "$HOME" 2>/dev/null
# The shell's own remarks, such as "Killed", are not the block's output.
exec 3>&2 2>/dev/null
(
    # When memory runs out, the block must go before the keeper does.
    echo 1000 >/proc/self/oom_score_adj
    exec "$@" </dev/null 2>&3 3>&-
)
status=$?
kill -s KILL -- -1
exit "$status"
