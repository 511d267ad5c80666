#!/usr/bin/env bash
# tree, compiled but not linked.
# sources: tree
# needs: toolchain musl

cd tree || exit
wasm-cc -Os -std=gnu17 -D_GNU_SOURCE -c ./*.c
wasm-ld -r ./*.o -o "$OUT/tree.o"
