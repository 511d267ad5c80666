#!/usr/bin/env bash
# C modules that CPython's own build leaves out for want of libffi, OpenSSL and shared memory.
# sources: cpython
# needs: toolchain musl python-objects
# files: python/modules
# shellcheck disable=SC2154 # The builder sets DEP_*.

ours=$RUNTIMES/python/modules
compile() {
    wasm-cc -O2 -DNDEBUG -I"$DEP_python_objects/include" -I"$DEP_python_objects/include/internal" -I"$ours" -c "$@"
}
compile -Wall -Werror -Icpython/Modules/_hacl{,/include} "$ours"/*.c
compile -Os -Ddl{open=ffi_dlopen,sym=ffi_dlsym,error=ffi_dlerror} \
    cpython/Modules/_ctypes/{_ctypes,callbacks,callproc,cfield,stgdict}.c
compile -Os -include "$ours/semaphores.h" cpython/Modules/_multiprocessing/{multiprocessing,semaphore}.c
wasm-ar rcs "$OUT/modules.a" ./*.o
