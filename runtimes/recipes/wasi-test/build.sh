#!/usr/bin/env bash
# A standard WASI command for the test suite, over Zig's copy of wasi-libc. It is in no bundle that users get.
# needs: toolchain
# files: recipes/wasi-test/tool.c
# guest: tests 40
# shellcheck disable=SC2154 # The builder sets DEP_*.

mkdir "$OUT/root"
"$DEP_toolchain/zig/zig" cc -target wasm32-wasi -Os -s -Wall -Werror "$RUNTIMES/recipes/wasi-test/tool.c" \
    -o "$OUT/root/wasi-tool.wasm"
