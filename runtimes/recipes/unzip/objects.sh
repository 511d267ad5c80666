#!/usr/bin/env bash
# Info-ZIP's unzip, compiled but not linked.
# sources: unzip
# needs: toolchain musl

cd unzip || exit
wasm-cc -Os -std=gnu17 -w -c -I. -D_GNU_SOURCE -Dlinux -DUNIX -D{LARGE_FILE,UNICODE}_SUPPORT -DUNICODE_WCHAR -DUTF8_MAYBE_NATIVE \
    -DNO_LCHMOD -DDATE_FORMAT=DF_YMD -DHAVE_TERMIOS_H -DNO_WORKING_ISPRINT \
    {unzip,crc32,crypt,envargs,explode,extract,fileio,globals,inflate,list,match,process,ttyio}.c \
    {ubz2err,unreduce,unshrink,zipinfo}.c unix/unix.c
wasm-ld -r ./*.o -o "$OUT/unzip.o"
