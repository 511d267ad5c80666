#!/usr/bin/env bash
# GNU gzip, under each of its names.
# needs: toolchain musl shim gzip-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link gzip 256 plain "$DEP_gzip_objects/gzip.o"
cd "$OUT/root/usr/bin" || exit
ln -s gzip gunzip
ln -s gzip zcat
install -m 755 "$DEP_gzip_objects"/z{grep,diff} .
