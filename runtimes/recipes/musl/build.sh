#!/usr/bin/env bash
# musl for wasm64. Its riscv64 port has the types and call numbers that we want: Linux's generic 64-bit ones.
# shim/port replaces the parts in assembly.
# sources: musl
# needs: toolchain
# files: shim/port
# shellcheck disable=SC2154 # The builder sets DEP_*.

cd musl || exit
cp -R arch/riscv64 arch/wasm64
rm arch/wasm64/bits/fenv.h
cp "$RUNTIMES"/shim/port/*_arch.h arch/wasm64
cp "$RUNTIMES/shim/port/setjmp.h" include
# glibc's size, which decides where a pipe's writes are cut.
sed -i.orig 's/^#define BUFSIZ 1024/#define BUFSIZ 4096/' include/stdio.h
# The shim supplies these, or they need a dynamic linker or a signal's machine context.
rm src/setjmp/*.c src/signal/sig{setjmp,setjmp_tail,longjmp}.c src/thread/{pthread_cancel,__unmapself}.c

# oldmalloc is the faster of musl's two allocators, and the sandbox does not rely on heap hardening.
make ARCH=wasm64 MALLOC_DIR=oldmalloc CC=wasm-cc AR=wasm-ar RANLIB=wasm-ranlib CFLAGS_AUTO='-O2 -w' \
    prefix="$OUT" lib/libc.a install-headers
cat "$RUNTIMES/shim/port/syscall_macro.h" >>"$OUT/include/unistd.h"
cp lib/libc.a "$OUT"
mkdir "$OUT/lib" "$OUT/internal"
for name in c m rt pthread crypt util resolv dl; do
    wasm-ar rc "$OUT/lib/lib$name.a"
done
cp -R arch src/include src/internal src/process/fdop.h COPYRIGHT "$OUT/internal"

# An archive opens with the names of its symbols.
symbols_of() {
    local size
    size=$(head -c 68 "$1" | tail -c 12 | tr -dc 0-9)
    head -c $((68 + size)) "$1" | tr -c 'A-Za-z0-9_' '\n'
}
# What every program is linked with, for configure's tests. The last are the shim's side of setjmp.
{
    symbols_of lib/libc.a
    symbols_of "$DEP_toolchain/compiler_rt.a"
    printf '%s\n' __shim_note_mask __wasm_setjmp{,_test} emscripten_longjmp {get,set}TempRet0 __THREW__ __threwValue \
        invoke_{v,i,j}{,i,j}{,i,j}{,i,j}{,i,j}
} | sort -u >"$OUT/symbols"
