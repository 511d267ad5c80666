#!/usr/bin/env bash
# GNU grep with PCRE2, compiled but not linked.
# sources: grep pcre2
# needs: toolchain musl autoconf coreutils-objects

(
    cd pcre2/src || exit
    cp config.h.generic config.h
    cp pcre2.h.generic pcre2.h
    cp pcre2_chartables.c.dist pcre2_chartables.c
    # These are programs, are included by other files, or are of no use to grep.
    printf '%s\n' pcre2_*.c |
        grep -vE '_(test|dftables|fuzzsupport|jit_m.*|printint|ucptables|dfa_match|convert|serialize|substitute)\.c' |
        xargs wasm-cc -O2 -c -DHAVE_{CONFIG_H,MEMMOVE} -DSUPPORT_UNICODE -DPCRE2_CODE_UNIT_WIDTH=8
    wasm-ar rcs "$WORK/libpcre2-8.a" ./*.o
)
cd grep || exit
gnu-configure --enable-perl-regexp CFLAGS='-O2 -std=gnu17' sv_cv_stack_direction=-1 sv_cv_stack_direction_msg=down \
    PCRE_CFLAGS="-I$WORK/pcre2/src" PCRE_LIBS="$WORK/libpcre2-8.a"
make -C lib
WASM_LINK=object make -C src grep
cp src/grep "$OUT/grep.o"
