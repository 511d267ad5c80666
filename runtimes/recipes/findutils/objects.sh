#!/usr/bin/env bash
# GNU find and xargs, compiled but not linked.
# sources: findutils
# needs: toolchain musl autoconf coreutils-objects

cd findutils || exit
gnu-configure
make -C gl/lib
make -C lib
WASM_LINK=object make -C find find
WASM_LINK=object make -C xargs xargs
cp find/find "$OUT/find.o"
cp xargs/xargs "$OUT/xargs.o"
