#!/usr/bin/env bash
# clang and lld from zig, and wasm-opt, behind commands with plain names.
# sources: zig binaryen
# files: toolchain/wasm-cc

mv zig/ziglang "$OUT/zig"
chmod +x "$OUT/zig/zig"
mkdir "$OUT/bin"
install -m 755 "$RUNTIMES/toolchain/wasm-cc" "$OUT/bin"

command_for() {
    local name=$1
    shift
    printf '#!/bin/sh\nexec %s "$@"\n' "$*" >"$OUT/bin/$name"
    chmod +x "$OUT/bin/$name"
}
command_for wasm-ld "$OUT/zig/zig" wasm-ld
command_for wasm-ar "$OUT/zig/zig" ar
command_for wasm-ranlib "$OUT/zig/zig" ranlib
if [ -d binaryen ]; then
    mv binaryen "$OUT/binaryen"
    command_for wasm-opt "$OUT/binaryen/usr/bin/wasm-opt"
fi

# Arithmetic on long double and 128-bit integers.
"$OUT/zig/zig" build-lib "$OUT/zig/lib/compiler_rt.zig" -target wasm32-freestanding -O ReleaseFast -fno-builtin \
    -mcpu=mvp+bulk_memory+sign_ext+nontrapping_fptoint -fstrip "-femit-bin=$OUT/compiler_rt.a"
