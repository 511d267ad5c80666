#!/usr/bin/env bash
# file, compiled but not linked.
# sources: file
# needs: toolchain musl autoconf coreutils-objects

cd file || exit
# Without fork, -z is refused.
gnu-configure --disable-{shared,zlib,bzlib,xzlib,zstdlib,lzlib,lrziplib,libseccomp} ac_cv_func_fork=no
make -C src magic.h
make -C src libmagic.la file.o seccomp.o
wasm-ld -r src/{file,seccomp}.o src/.libs/libmagic.a -o "$OUT/file.o"
