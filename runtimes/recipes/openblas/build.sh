#!/usr/bin/env bash
# OpenBLAS's BLAS, with its kernels for WebAssembly's SIMD.
# sources: openblas
# needs: extension-tools

cd openblas || exit
# It declares this function itself.
mkdir ours
printf '#include_next <unistd.h>\n#undef syscall\n' >ours/unistd.h
# It knows WebAssembly only by Emscripten's macro.
settings=(TARGET=WASM128_GENERIC CROSS=1 HOSTCC=cc CC='extension-cc -D__EMSCRIPTEN__' AR=wasm-ar RANLIB=wasm-ranlib
    NOFORTRAN=1 NO_LAPACK=1 NO_SHARED=1 USE_THREAD=0 USE_LOCKING=1 COMMON_OPT="-O2 -w -I$PWD/ours")
make -s "${settings[@]}" libs
make -s "${settings[@]}" PREFIX="$OUT" install
