#!/usr/bin/env bash
# bash, which is also sh: models write arrays and braces whatever a block's tag says.
# needs: toolchain musl shim bash-objects
# guest: shell 20
# shellcheck disable=SC2154 # The builder sets DEP_*.

# bash calls clean-up functions through pointers of other types, which WebAssembly would refuse.
NEVER_UNWOUND=xmalloc,xrealloc wasm-link bash 4096 asyncify "$DEP_bash_objects/bash.o" -- --fpcast-emu --pass-arg=max-func-params@12
ln -s bash "$OUT/root/usr/bin/sh"
