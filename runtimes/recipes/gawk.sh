#!/usr/bin/env bash
# GNU awk, which forks for its pipes.
# needs: toolchain musl shim gawk-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link gawk 1024 asyncify "$DEP_gawk_objects/gawk.o"
ln -s gawk "$OUT/root/usr/bin/awk"
