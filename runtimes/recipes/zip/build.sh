#!/usr/bin/env bash
# Info-ZIP's zip.
# needs: toolchain musl shim zip-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link zip 1024 plain "$DEP_zip_objects/zip.o"
