# shellcheck shell=sh
# Runs the block in a remote session. The service's own timeout would lose the output, so this one comes first.
seconds=$FUMEHOOD_SECONDS
# shellcheck disable=SC3045 # every sh in use has -n
ulimit -n "$FUMEHOOD_DESCRIPTORS" 2>/dev/null
unset FUMEHOOD_SECONDS FUMEHOOD_DESCRIPTORS
timeout -s KILL "$seconds" "$@" </dev/null &
group=$!
wait "$group" 2>/dev/null
status=$?
kill -s KILL -- "-$group" 2>/dev/null
# shellcheck disable=SC2154 # set by launch.sh
rm -rf "$scripts"
# A shell pool can lose what is written just before the command exits.
sleep 0.05
exit "$status"
