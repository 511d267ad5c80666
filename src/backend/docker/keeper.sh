# shellcheck shell=sh
# A container's main process. It answers each line on standard input with three counts: processes killed for
# want of memory, packets that had no route, and processes of other users than its own. When the host dies, its
# input ends, and so does the container. The loop uses builtins alone, so it works when no process can be started.
{ cp /bin/sh /run/fumehood-spawner/sh && chmod 711 /run/fumehood-spawner/sh; } 2>/dev/null
while read -r _; do
    killed=0 unrouted=0 others=0

    for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
        [ -r "$file" ] && while read -r name count; do
            [ "$name" = oom_kill ] && killed=$count
        done <"$file"
    done

    # The second line holds the IP counters, of which OutNoRoutes is the twelfth.
    [ -r /proc/net/snmp ] && {
        read -r _
        read -r _ _ _ _ _ _ _ _ _ _ _ _ unrouted _
    } </proc/net/snmp
    # Without IPv6 on the loopback device, even looking up `localhost` would count.
    [ -r /proc/net/snmp6 ] && read -r _ </proc/net/if_inet6 && while read -r name count; do
        [ "$name" = Ip6OutNoRoutes ] && unrouted=$((unrouted + count)) && break
    done </proc/net/snmp6

    for process in /proc/[0-9]*; do
        # shellcheck disable=SC3067 # every sh in use has -O
        [ -O "$process" ] || [ "$process" = /proc/1 ] || others=$((others + 1))
    done

    echo "$killed ${unrouted:-0} $others"
done
