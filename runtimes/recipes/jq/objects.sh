#!/usr/bin/env bash
# jq with Oniguruma, compiled but not linked.
# sources: jq oniguruma
# needs: toolchain musl

# Neither archive holds a configure script, so its answers are given here.
(
    cd oniguruma/src || exit
    printf '#define %s\n' HAVE_{ALLOCA,ALLOCA_H,STDINT_H,INTTYPES_H,SYS_TYPES_H,UNISTD_H}' 1' \
        'SIZEOF_INT 4' SIZEOF_{LONG,LONG_LONG,VOIDP}' 8' >config.h
    wasm-cc -Os -std=gnu17 -c reg{comp,enc,error,exec,parse,syntax}.c {st,ascii,utf8,onig_init}.c \
        unicode{,_fold1_key,_fold2_key,_fold3_key,_unfold_key}.c
)
cd jq || exit
sed -e 's/[\\"]/\\&/g' -e 's/.*/"&\\n"/' src/builtin.jq >src/builtin.inc
echo "#define JQ_VERSION \"$(sed -n '1s/^# //p' NEWS.md)\"" >src/version.h
echo '#define JQ_CONFIG "--with-oniguruma"' >src/config_opts.inc
mapfile -t math < <(sed -n 's/^AC_CHECK_MATH_FUNC(\([a-z][^)]*\)).*/-DHAVE_\1/p' configure.ac |
    grep -vx -- -DHAVE_gamma | tr '[:lower:]' '[:upper:]')
rm src/inject_errors.c
wasm-cc -O2 -std=gnu17 -c src/*.c src/decNumber/dec{Context,Number}.c -I. -Isrc -I../oniguruma/src "${math[@]}" \
    -D_GNU_SOURCE -DIEEE_8087 -DUSE_DECNUM -DHAVE_{LIBONIG,ALLOCA_H,MEMMEM,ISATTY,SETENV,SETLOCALE,ATEXIT} \
    -DHAVE_{STRPTIME,STRFTIME,TIMEGM,GMTIME_R,LOCALTIME_R,GETTIMEOFDAY,TM_TM_GMT_OFF} \
    -DHAVE_PTHREAD{,_KEY_CREATE,_ONCE}
wasm-ld -r ./*.o ../oniguruma/src/*.o -o "$OUT/jq.o"
