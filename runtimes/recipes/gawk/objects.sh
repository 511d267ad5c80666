#!/usr/bin/env bash
# GNU awk, compiled but not linked.
# sources: gawk
# needs: toolchain musl autoconf coreutils-objects

cd gawk || exit
gnu-configure --disable-{extensions,mpfr,pma} --without-readline CFLAGS='-O2 -std=gnu17 -DDYNAMIC' ac_cv_libsigsegv=no
touch awkgram.c command.c # They are up to date, whatever their times say.
make -C support
WASM_LINK=object make gawk pkgextensiondir=/usr/lib/gawk
cp gawk "$OUT/gawk.o"
wasm-cc -O2 -std=gnu17 -c extension/inplace.c -I. -D_GNU_SOURCE -DPACKAGE='"gawk"' -o "$OUT/inplace.o"
cp -R awklib/eg/lib "$OUT/library"
