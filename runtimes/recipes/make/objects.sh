#!/usr/bin/env bash
# GNU make, compiled but not linked.
# sources: make
# needs: toolchain musl autoconf coreutils-objects

cd make || exit
# Debian's archive lacks the manual.
mkdir -p doc
touch doc/Makefile.in
# With posix_spawn it never forks, and so needs no Asyncify.
gnu-configure --without-guile --disable-load --enable-posix-spawn make_cv_synchronous_posix_spawn=yes
make -o Makefile -C lib
WASM_LINK=object make -o Makefile make CPPFLAGS=-Dmain=__main_with_environ
cp make "$OUT/make.o"
