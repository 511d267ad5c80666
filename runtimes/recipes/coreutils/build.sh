#!/usr/bin/env bash
# GNU coreutils. Only the programs that fork pay for Asyncify.
# needs: toolchain musl shim coreutils-objects
# files: recipes/coreutils/timer.c
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

# Its long double arithmetic goes to the shim's, under names of the same length.
sed -E 's/__(add|sub|mul|div)tf3/__\1x87/g' "$DEP_coreutils_objects/coreutils.o" >coreutils.o
wasm-link coreutils 1024 plain coreutils.o
wasm-link split 256 asyncify "$DEP_coreutils_objects/split.o"
wasm-cc -O2 -c "$RUNTIMES/recipes/coreutils/timer.c"
wasm-link timeout 256 asyncify "$DEP_coreutils_objects/timeout.o" timer.o
while read -r name; do
    ln -s coreutils "$OUT/root/usr/bin/$name"
done <"$DEP_coreutils_objects/names"
