#!/usr/bin/env bash
# jq.
# needs: toolchain musl shim jq-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link jq 2048 plain "$DEP_jq_objects/jq.o"
