#!/usr/bin/env bash
# GNU find and xargs.
# needs: toolchain musl shim findutils-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link find 1024 asyncify "$DEP_findutils_objects/find.o"
wasm-link xargs 256 asyncify "$DEP_findutils_objects/xargs.o"
