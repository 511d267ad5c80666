#!/usr/bin/env bash
# util-linux's column, compiled but not linked.
# sources: util-linux
# needs: toolchain musl autoconf
# shellcheck disable=SC2154 # The builder sets DEP_*.

cd util-linux || exit
# Its configure script asks about a hundred other programs, so the answers for this one are given here.
version=$(cat .tarball-version)
{
    cat "$DEP_autoconf/have.h"
    printf '#define %s\n' _GNU_SOURCE HAVE_{WIDECHAR,PROGRAM_INVOCATION_SHORT_NAME,CPU_SET_T,SIGHANDLER_T,LOCALE_T,ENVIRON_DECL} \
        'PACKAGE "util-linux"' "PACKAGE_STRING \"util-linux $version\"" "LIBSMARTCOLS_VERSION \"$version\""
} >config.h
sed "s/@LIBSMARTCOLS_VERSION@/$version/" libsmartcols/src/libsmartcols.h.in >libsmartcols/src/libsmartcols.h
wasm-cc -Os -std=gnu17 -include config.h -Iinclude -Ilibsmartcols/src -c text-utils/column.c -o "$WORK/column.o"
wasm-cc -Os -std=gnu17 -include config.h -Iinclude -Ilibsmartcols/src -c libsmartcols/src/*.c \
    lib/{buffer,color-names,jsonwrt,mbsalign,strutils,strv,ttyutils}.c
wasm-ar rcs common.a ./*.o
wasm-ld -r "$WORK/column.o" common.a -o "$OUT/column.o"
