#!/usr/bin/env bash
# tree.
# needs: toolchain musl shim tree-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link tree 1024 plain "$DEP_tree_objects/tree.o"
