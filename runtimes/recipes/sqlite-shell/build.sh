#!/usr/bin/env bash
# The sqlite3 command.
# needs: toolchain musl shim sqlite sqlite-shell-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link sqlite3 1024 plain "$DEP_sqlite_shell_objects/shell.o" "$DEP_sqlite/lib/libsqlite3.a"
