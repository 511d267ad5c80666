#!/usr/bin/env bash
# Info-ZIP's unzip, which is also zipinfo.
# needs: toolchain musl shim unzip-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link unzip 256 plain "$DEP_unzip_objects/unzip.o"
ln -s unzip "$OUT/root/usr/bin/zipinfo"
