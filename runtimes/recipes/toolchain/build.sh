#!/usr/bin/env bash
# clang and lld from zig, behind commands with plain names.
# sources: zig
# files: recipes/toolchain/wasm-cc

mv zig/ziglang "$OUT/zig"
chmod +x "$OUT/zig/zig"
mkdir "$OUT/bin"
install -m 755 "$RUNTIMES/recipes/toolchain/wasm-cc" "$OUT/bin"

command_for() {
    local name=$1
    shift
    printf '#!/bin/sh\nexec %s "$@"\n' "$*" >"$OUT/bin/$name"
    chmod +x "$OUT/bin/$name"
}
command_for wasm-ld "$OUT/zig/zig" wasm-ld -mwasm64 --threads=1
command_for wasm-ar "$OUT/zig/zig" ar
command_for wasm-ranlib "$OUT/zig/zig" ranlib

# Arithmetic on long double and 128-bit integers.
"$OUT/zig/zig" build-lib "$OUT/zig/lib/compiler_rt.zig" -target wasm64-freestanding -O ReleaseFast -fno-builtin \
    -mcpu=mvp+bulk_memory+sign_ext+nontrapping_fptoint -fstrip "-femit-bin=$OUT/compiler_rt.a"
