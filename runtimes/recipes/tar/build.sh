#!/usr/bin/env bash
# GNU tar, which forks to start a compressor.
# needs: toolchain musl shim tar-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link tar 1024 asyncify "$DEP_tar_objects/tar.o"
