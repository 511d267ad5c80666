# shellcheck shell=sh
# Becomes the block, under spawner.sh.
[ -d "$HOME" ] || mkdir -p "$HOME" 2>/dev/null
# When memory runs out, the block must go before the keeper does.
echo 1000 2>/dev/null >/proc/self/oom_score_adj
# Opened anew, so that a flag such as O_NONBLOCK does not outlast the block.
[ -w /proc/self/fd/1 ] && [ -w /proc/self/fd/2 ] && exec >>/proc/self/fd/1 2>>/proc/self/fd/2
exec "$@" </dev/null
