#!/usr/bin/env bash
# GNU grep, with egrep and fgrep, which on Debian give no warning.
# needs: toolchain musl shim grep-objects
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link grep 1024 plain "$DEP_grep_objects/grep.o"
cd "$OUT/root/usr/bin" || exit
printf '#!/bin/sh\nexec grep -E "$@"\n' >egrep
printf '#!/bin/sh\nexec grep -F "$@"\n' >fgrep
chmod +x egrep fgrep
