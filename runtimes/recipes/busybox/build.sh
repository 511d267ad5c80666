#!/usr/bin/env bash
# BusyBox, and a link for each of its tools.
# needs: toolchain musl shim busybox-objects
# guest: shell 10
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link busybox 1024 asyncify "$DEP_busybox_objects/busybox.o"
while read -r applet; do
    ln -s busybox "$OUT/root/usr/bin/$applet"
done <"$DEP_busybox_objects/applets"
