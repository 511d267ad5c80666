#!/usr/bin/env bash
# ps, pgrep, pkill, pidof, free and uptime.
# needs: toolchain musl shim procps-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

for name in ps pgrep pidof free uptime; do
    wasm-link "$name" 256 plain "$DEP_procps_objects/$name.o"
done
ln -s pgrep "$OUT/root/usr/bin/pkill"
