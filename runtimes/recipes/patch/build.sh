#!/usr/bin/env bash
# GNU patch.
# needs: toolchain musl shim patch-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link patch 1024 plain "$DEP_patch_objects/patch.o"
