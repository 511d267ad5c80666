#!/usr/bin/env bash
# The sqlite3 command, compiled but not linked.
# needs: toolchain musl sqlite
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-cc -Os -c "$DEP_sqlite/shell.c" -I"$DEP_sqlite/include" -D_GNU_SOURCE -DSQLITE_OMIT_LOAD_EXTENSION -o "$OUT/shell.o"
