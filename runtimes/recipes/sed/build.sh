#!/usr/bin/env bash
# GNU sed.
# needs: toolchain musl shim sed-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link sed 1024 plain "$DEP_sed_objects/sed.o"
