#!/usr/bin/env bash
# GNU gzip, compiled but not linked, and its scripts.
# sources: gzip
# needs: toolchain musl autoconf coreutils-objects

cd gzip || exit
gnu-configure CFLAGS='-O2 -std=gnu17' DEFS=-DNO_ASM CPPFLAGS=-DGNU_STANDARD=0
make -C lib
make version.c version.h
WASM_LINK=object make gzip zgrep zdiff SHELL=/bin/sh GREP=grep
cp gzip "$OUT/gzip.o"
cp zgrep zdiff "$OUT"
