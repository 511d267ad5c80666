#!/usr/bin/env bash
# The python command: CPython's library with our own main.
# sources: cpython
# needs: toolchain musl shim compression sqlite python-objects python-core python-modules
# files: python/src
# guest: python 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-cc -O2 -Wall -Werror -DNDEBUG -I"$DEP_python_objects/include" -I"$DEP_python_objects/include/internal" \
    -I"$DEP_shim/include" -Icpython/Modules -c "$RUNTIMES"/python/src/*.c
# The stack must hold as many of the interpreter's frames as CPython's limit on recursion in C allows.
wasm-link python 8192 plain ./*.o "$DEP_python_core"/*.o "$DEP_python_objects"/lib/*.a "$DEP_compression"/lib/*.a \
    "$DEP_sqlite"/lib/*.a "$DEP_python_modules/modules.a" \
    --wrap={Py_FinalizeEx,Py_Exit,PyInit_posix,fork,forkpty,rename,setlocale,gmtime_r,pthread_attr_init}

cd "$OUT/root/usr" || exit
mv bin/python bin/python3.13
ln -s python3.13 bin/python3
ln -s python3 bin/python
mkdir libexec
printf '\177fumehood python cold\n' >libexec/python-cold
chmod +x libexec/python-cold
