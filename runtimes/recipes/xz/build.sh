#!/usr/bin/env bash
# xz, under each of its names.
# needs: toolchain musl shim compression
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link xz 256 plain "$DEP_compression/xz.o"
for name in unxz xzcat lzma unlzma lzcat; do
    ln -s xz "$OUT/root/usr/bin/$name"
done
