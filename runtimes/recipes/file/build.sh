#!/usr/bin/env bash
# file, and its patterns for common formats.
# sources: file
# needs: toolchain musl shim file-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link file 1024 plain "$DEP_file_objects/file.o"
mkdir -p "$OUT/root/usr/share/misc"
# The whole set, compiled, is 10 MB. These are small enough to be parsed at each start.
cd file/magic/Magdir || exit
cat archive c-lang commands compress diff elf images javascript jpeg make msooxml pdf python riff rtf ruby \
    sgml sql ssh ssl tex unicode varied.script webassembly zip >"$OUT/root/usr/share/misc/magic"
