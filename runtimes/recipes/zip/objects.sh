#!/usr/bin/env bash
# Info-ZIP's zip, compiled but not linked.
# sources: zip
# needs: toolchain musl

cd zip || exit
wasm-cc -Os -std=gnu17 -w -c -I. -DUNIX -D{LARGE_FILE,UNICODE}_SUPPORT -DUIDGID_NOT_16BIT -DHAVE_{DIRENT,TERMIOS}_H \
    {zip,zipfile,zipup,fileio,util,globals,crypt,ttyio,crc32,deflate,trees}.c unix/unix.c
wasm-ld -r ./*.o -o "$OUT/zip.o"
