#!/usr/bin/env bash
# GNU grep with PCRE2, compiled but not linked.
# sources: grep pcre2
# needs: toolchain musl autoconf
# probes: shim

(
    cd pcre2/src || exit
    cp config.h.generic config.h
    cp pcre2.h.generic pcre2.h
    cp pcre2_chartables.c.dist pcre2_chartables.c
    # These are programs, or are included by other files.
    for file in pcre2_*.c; do
        case $file in *_test.c | *_dftables.c | *_fuzzsupport.c | *_jit_m*.c | *_printint.c | *_ucptables.c) ;; *) echo "$file" ;; esac
    done | xargs wasm-cc -O2 -c -DHAVE_{CONFIG_H,MEMMOVE} -DSUPPORT_UNICODE -DPCRE2_CODE_UNIT_WIDTH=8
    wasm-ar rcs "$WORK/libpcre2-8.a" ./*.o
)
cd grep || exit
gnu-configure --enable-perl-regexp CFLAGS='-O2 -std=gnu17' sv_cv_stack_direction=-1 sv_cv_stack_direction_msg=down \
    PCRE_CFLAGS="-I$WORK/pcre2/src" PCRE_LIBS="$WORK/libpcre2-8.a"
make -C lib
WASM_LINK=object make -C src grep
cp src/grep "$OUT/grep.o"
