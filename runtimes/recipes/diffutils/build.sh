#!/usr/bin/env bash
# GNU diff, cmp, diff3 and sdiff.
# needs: toolchain musl shim diffutils-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link diff 1024 plain "$DEP_diffutils_objects/diff.o"
for name in cmp diff3 sdiff; do
    wasm-link "$name" 256 plain "$DEP_diffutils_objects/$name.o"
done
