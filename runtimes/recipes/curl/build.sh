#!/usr/bin/env bash
# curl.
# needs: toolchain musl shim curl-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link curl 1024 plain "$DEP_curl_objects/curl.o"
