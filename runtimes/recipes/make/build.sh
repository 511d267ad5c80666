#!/usr/bin/env bash
# GNU make.
# needs: toolchain musl shim make-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link make 8192 plain "$DEP_make_objects/make.o"
