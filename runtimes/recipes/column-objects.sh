#!/usr/bin/env bash
# util-linux's column, compiled but not linked.
# sources: util-linux
# needs: toolchain musl autoconf
# probes: shim

cd util-linux || exit
gnu-configure --disable-{shared,asciidoc,poman,liblastlog2,libmount,libblkid,libfdisk,libuuid} \
    --without-{python,systemd,udev,ncursesw,tinfo,readline,econf}
make libsmartcols.la libcommon.la text-utils/column-column.o
wasm-ld -r text-utils/column-column.o .libs/lib{smartcols,common}.a -o "$OUT/column.o"
