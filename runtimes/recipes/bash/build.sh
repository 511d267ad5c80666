#!/usr/bin/env bash
# bash, which is also sh: models write arrays and braces whatever a block's tag says.
# needs: toolchain musl shim bash-objects
# files: recipes/bash/kept_shell.c
# guest: shell 20
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-cc -O2 -std=gnu17 -Wno-deprecated-non-prototype -DHAVE_CONFIG_H -DSHELL -I"$DEP_shim/include" \
    -I"$DEP_bash_objects"/include{,/include,/lib} -c "$RUNTIMES/recipes/bash/kept_shell.c"
# bash calls clean-up functions through pointers of other types, which WebAssembly would refuse.
NEVER_UNWOUND=xmalloc,xrealloc wasm-link bash 4096 asyncify "$DEP_bash_objects/bash.o" kept_shell.o \
    --wrap={reader_loop,exec_builtin,exit_shell,jump_to_top_level,throw_to_top_level} \
    -- --fpcast-emu --pass-arg=max-func-params@12
ln -s bash "$OUT/root/usr/bin/sh"
