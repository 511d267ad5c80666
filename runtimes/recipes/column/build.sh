#!/usr/bin/env bash
# util-linux's column.
# needs: toolchain musl shim column-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link column 1024 plain "$DEP_column_objects/column.o"
