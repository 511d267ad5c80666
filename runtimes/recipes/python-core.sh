#!/usr/bin/env bash
# The busiest parts of CPython again, for link-time inlining: a call costs far more in WebAssembly than natively.
# They take the place of their copies in the library.
# sources: cpython
# needs: toolchain musl cpython
# files: python/core
# shellcheck disable=SC2154 # The builder sets DEP_*.

compile() {
    wasm-cc -c -flto -O2 -std=gnu11 -DNDEBUG -fno-strict-overflow -fvisibility=hidden -I"$WORK/cpython" \
        -I"$DEP_cpython"/include{,/internal,/internal/mimalloc} "$@"
}
source=$WORK/cpython
cd "$OUT" || exit

# Each of ours includes the file of CPython's that has its name.
for file in "$source"/Objects/*.c; do
    [ -e "$RUNTIMES/python/core/${file##*/}" ] || compile -DPy_BUILD_CORE "$file"
done
compile -DPy_BUILD_CORE "$RUNTIMES"/python/core/*.c "$source"/Python/{ceval_gil,specialize,frame,errors,gc,pystate}.c \
    "$source"/Python/{getargs,modsupport,pyhash,intrinsics,pystrtod,mystrtoul,formatter_unicode,pyctype}.c
compile -DPy_BUILD_CORE -fno-strict-aliasing "$source/Python/dtoa.c"
compile -DPy_BUILD_CORE_BUILTIN \
    "$source"/Modules/{_sre/sre,_json,_operator,{itertools,_collections,_heapq,_functools}module}.c

# ceval.c spells out an indirect call at each Py_DECREF, which doubles the interpreter's loop, unless it sees
# Py_TRACE_REFS. Its headers must not see that.
sed -n '/^#include/p; /^#include <stdbool/q' "$source/Python/ceval.c" >"$WORK/headers.h"
echo '#define Py_TRACE_REFS' >>"$WORK/headers.h"
compile -DPy_BUILD_CORE -iquote "$source/Python" -include "$WORK/headers.h" "$source/Python/ceval.c"
