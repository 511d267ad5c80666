#!/usr/bin/env bash
# zlib, libbz2 and liblzma, and the object of the xz command.
# sources: zlib bzip2 xz
# needs: toolchain musl autoconf

mkdir "$OUT/lib" "$OUT/include"
(
    cd zlib || exit
    wasm-cc -O2 -DHAVE_UNISTD_H -c ./*.c
    wasm-ar rcs "$OUT/lib/libz.a" ./*.o
    cp zlib.h zconf.h "$OUT/include"
)
(
    cd bzip2 || exit
    make libbz2.a CC=wasm-cc AR=wasm-ar RANLIB=wasm-ranlib CFLAGS=-O2
    cp libbz2.a "$OUT/lib"
    cp bzlib.h "$OUT/include"
)
cd xz || exit
# xz takes __wasm__ to mean that there are no signals.
gnu-configure CFLAGS='-O2 -U__wasm__' --prefix="$OUT" \
    --disable-{shared,nls,doc,scripts,xzdec,lzmadec,lzmainfo,sandbox}
make -C src/liblzma install
WASM_LINK=object make -C src/xz
cp src/xz/xz "$OUT/xz.o"
