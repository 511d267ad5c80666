#!/usr/bin/env bash
# The busiest files of CPython, compiled for link-time inlining: a call costs far more in WebAssembly than natively.
# sources: cpython
# needs: toolchain musl python-objects
# files: python/core recipes/python/hot-files recipes/python/exact-types.sed
# shellcheck disable=SC2154 # The builder sets DEP_*.

source=$WORK/cpython
cd "$OUT" || exit

# ceval.c spells out an indirect call at each Py_DECREF, which doubles the interpreter's loop, unless it sees
# Py_TRACE_REFS. Its headers must not see that.
sed -n '/^#include/p; /^#include <stdbool/q' "$source/Python/ceval.c" >"$WORK/headers.h"
echo '#define Py_TRACE_REFS' >>"$WORK/headers.h"

# Py_INCREF writes half of a count and Py_DECREF reads all of it, which stalls the processor. The code for 32-bit
# machines uses the whole count, to the same effect.
cp -R "$DEP_python_objects/include" "$WORK"
sed -i.orig '/^static inline Py_ALWAYS_INLINE void Py_INCREF/,/^}/s/^#elif SIZEOF_VOID_P > 4/#elif 0/' "$WORK/include/object.h"
sed -i.orig -f "$RUNTIMES/recipes/python/exact-types.sed" "$source"/Modules/{_operator,itertoolsmodule}.c \
    "$source"/Objects/{func,memory,typevar}object.c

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
        -I"$source" -I"$WORK"/include{,/internal,/internal/mimalloc}
