#!/usr/bin/env bash
# musl for wasm32. Its riscv32 port has the types and call numbers that we want: 32-bit pointers,
# 64-bit time and only the modern system calls. shim/port replaces the parts in assembly.
# sources: musl
# needs: toolchain
# files: shim/port

cd musl || exit
cp -R arch/riscv32 arch/wasm32
rm arch/wasm32/bits/fenv.h
sed -E 's/^(#define _(Addr|Reg)) int/\1 long/' arch/riscv32/bits/alltypes.h.in >arch/wasm32/bits/alltypes.h.in
cp "$RUNTIMES"/shim/port/*_arch.h arch/wasm32
cp "$RUNTIMES/shim/port/setjmp.h" include
# glibc's size, which decides where a pipe's writes are cut.
sed -i.orig 's/^#define BUFSIZ 1024/#define BUFSIZ 4096/' include/stdio.h
# The shim supplies these, or they need a dynamic linker or a signal's machine context.
rm src/setjmp/*.c src/signal/sig{setjmp,setjmp_tail,longjmp}.c src/thread/{pthread_cancel,__unmapself}.c

# oldmalloc is the faster of musl's two allocators, and the sandbox does not rely on heap hardening.
make ARCH=wasm32 MALLOC_DIR=oldmalloc CC=wasm-cc AR=wasm-ar RANLIB=wasm-ranlib CFLAGS_AUTO='-O2 -w' \
    prefix="$OUT" lib/libc.a install-headers
cp lib/libc.a "$OUT"
mkdir "$OUT/lib" "$OUT/internal"
for name in c m rt pthread crypt util resolv dl; do
    wasm-ar rc "$OUT/lib/lib$name.a"
done
cp -R arch src/include src/internal src/process/fdop.h COPYRIGHT "$OUT/internal"
