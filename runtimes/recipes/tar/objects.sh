#!/usr/bin/env bash
# GNU tar, compiled but not linked.
# sources: tar
# needs: toolchain musl autoconf coreutils-objects

cd tar || exit
gnu-configure --without-{posix-acls,xattrs} FORCE_UNSAFE_CONFIGURE=1
make -C gnu
make -C lib
WASM_LINK=object make -C src
cp src/tar "$OUT/tar.o"
