#!/usr/bin/env bash
# The busiest files of CPython, compiled for link-time inlining: a call costs far more in WebAssembly than natively.
# sources: cpython
# needs: toolchain musl python-objects
# files: python/core recipes/python/hot-files
# shellcheck disable=SC2154 # The builder sets DEP_*.

source=$WORK/cpython
cd "$OUT" || exit

# ceval.c spells out an indirect call at each Py_DECREF, which doubles the interpreter's loop, unless it sees
# Py_TRACE_REFS. Its headers must not see that.
sed -n '/^#include/p; /^#include <stdbool/q' "$source/Python/ceval.c" >"$WORK/headers.h"
echo '#define Py_TRACE_REFS' >>"$WORK/headers.h"

arguments_for() {
    local file=$1 ours=$RUNTIMES/python/core/${1##*/}
    # Each of ours includes the file of CPython's that has its name.
    [ ! -e "$ours" ] || file=$ours
    case $file in
    */ceval.c) echo -DPy_BUILD_CORE -iquote "$source/Python" -include "$WORK/headers.h" "$file" ;;
    */dtoa.c) echo -DPy_BUILD_CORE -fno-strict-aliasing "$file" ;;
    "$source"/Modules/*) echo -DPy_BUILD_CORE_BUILTIN "$file" ;;
    *) echo -DPy_BUILD_CORE "'$file'" ;;
    esac
}
while read -r pattern; do
    for file in "$source"/$pattern.c; do
        arguments_for "$file"
    done
done <"$RUNTIMES/recipes/python/hot-files" |
    xargs -L 1 -P "${MAKEFLAGS#-j}" wasm-cc -c -flto -O2 -std=gnu11 -DNDEBUG -fno-strict-overflow -fvisibility=hidden \
        -I"$source" -I"$DEP_python_objects"/include{,/internal,/internal/mimalloc}
