#!/usr/bin/env bash
# BusyBox, compiled but not linked.
# sources: busybox
# needs: toolchain musl
# files: recipes/busybox/options

cd busybox || exit
build() {
    make CC=wasm-cc AR=wasm-ar LD=wasm-cc WASM_LINK=object HOSTCFLAGS=-O0 KCONFIG_NOTIMESTAMP=1 "$@"
}
build allnoconfig
grep -v '^#' "$RUNTIMES/recipes/busybox/options" | tr -s ' ' '\n' | while read -r option; do
    [[ $option == *=* ]] || option=$option=y
    [ "$option" = "=y" ] || echo "CONFIG_$option"
done >wanted
# The first value of an option is the one that counts.
cat wanted .config >merged
mv merged .config
build oldconfig < <(yes '')
missing=$(grep -vxFf .config wanted || true)
[ -z "$missing" ] || { echo "BusyBox did not take: $missing" && exit 1; }

# Its own link step needs GNU ld.
printf '#!/bin/sh\n' >scripts/trylink
build busybox_unstripped busybox.links EXTRA_CFLAGS='-O2 -w'
find . -name lib.a -print0 | sort -z | xargs -0 wasm-ld -r libbb/appletlib.o -o "$OUT/busybox.o"
sed 's|.*/||' busybox.links >"$OUT/applets"
