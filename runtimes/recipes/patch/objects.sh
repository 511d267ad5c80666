#!/usr/bin/env bash
# GNU patch, compiled but not linked.
# sources: patch
# needs: toolchain musl autoconf coreutils-objects

cd patch || exit
gnu-configure
make -C lib
WASM_LINK=object make -C src
cp src/patch "$OUT/patch.o"
