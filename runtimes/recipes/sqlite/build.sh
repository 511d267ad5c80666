#!/usr/bin/env bash
# SQLite's library, with the features of Debian's build that programs use, and its shell's source.
# sources: sqlite
# needs: toolchain musl
# tools: tclsh

cd sqlite || exit
if [ ! -f sqlite3.c ]; then
    # Debian ships the source tree, from which the single file is generated.
    ./configure --disable-tcl --disable-readline --enable-fts5 CFLAGS=-O0
    make sqlite3.c shell.c
fi
mkdir "$OUT/lib" "$OUT/include"
wasm-cc -Os -c sqlite3.c -DSQLITE_OMIT_LOAD_EXTENSION -DSQLITE_MAX_MMAP_SIZE=0 -DSQLITE_MAX_VARIABLE_NUMBER=250000 \
    -DSQLITE_ENABLE_{FTS4,FTS5,RTREE,MATH_FUNCTIONS,COLUMN_METADATA,DBSTAT_VTAB} -DSQLITE_{USE_URI,SOUNDEX} \
    -DHAVE_{USLEEP,LOCALTIME_R,FDATASYNC,ISNAN} -DUSE_PREAD
wasm-ar rcs "$OUT/lib/libsqlite3.a" sqlite3.o
cp sqlite3.h "$OUT/include"
cp shell.c "$OUT"
