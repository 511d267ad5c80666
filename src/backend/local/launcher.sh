# shellcheck shell=sh
# Runs the block on the host. The host holds standard input open for as long as the block may run, so a
# watchdog that sees it close ends the process group even if the host was killed.
exec 3<&0 </dev/null
(
    {
        read -r _ <&3
        kill -s KILL 0
    } >/dev/null 2>&1 &
)
# shellcheck disable=SC3045 # every sh in use has -n
ulimit -n "$FUMEHOOD_DESCRIPTORS" 2>/dev/null
unset FUMEHOOD_DESCRIPTORS
exec "$@" 3<&-
