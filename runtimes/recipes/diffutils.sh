#!/usr/bin/env bash
# GNU diff and cmp.
# needs: toolchain musl shim diffutils-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link diff 1024 plain "$DEP_diffutils_objects/diff.o"
wasm-link cmp 256 plain "$DEP_diffutils_objects/cmp.o"
