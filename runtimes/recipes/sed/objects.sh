#!/usr/bin/env bash
# GNU sed, compiled but not linked.
# sources: sed
# needs: toolchain musl autoconf coreutils-objects

cd sed || exit
gnu-configure CFLAGS='-O2 -std=gnu17'
WASM_LINK=object make all SUBDIRS=. MANS= INFO_DEPS= PROGRAMS=sed/sed
cp sed/sed "$OUT/sed.o"
