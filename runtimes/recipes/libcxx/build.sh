#!/usr/bin/env bash
# libc++, libc++abi and libunwind as one library, from the sources that come with zig, and the wasm-c++ command.
# needs: toolchain musl
# files: recipes/libcxx
# shellcheck disable=SC2154 # The builder sets DEP_*.

ours=$RUNTIMES/recipes/libcxx
sources=$DEP_toolchain/zig/lib
mkdir "$OUT/bin" libcxx libcxxabi
install -m 755 "$ours/wasm-c++" "$OUT/bin"
cp "$ours/settings.h" "$OUT"

compile() {
    xargs -n 1 -P "${MAKEFLAGS#-j}" "$OUT/bin/wasm-c++" -c -Os -w -std=c++23 -DNDEBUG -D_LIBCPP_BUILDING_LIBRARY \
        -I"$sources"/{libcxx/src,libcxx/libc,libunwind/include} "$@"
}
# libc++abi has its own operator new, and the compiler runtime has the 128-bit arithmetic.
printf '%s\n' "$sources"/libcxx/src/{.,ryu,filesystem}/*.cpp | grep -vE '/(new|int128_builtins)\.cpp' |
    (cd libcxx && compile -DLIBCXX_BUILDING_LIBCXXABI -DLIBC_NAMESPACE=__llvm_libc_common_utils)
printf '%s\n' "$sources"/libcxxabi/src/*.cpp | grep -v cxa_noexception | (cd libcxxabi && compile -D_LIBCXXABI_BUILDING_LIBRARY)
wasm-cc -fwasm-exceptions -c -Os -DNDEBUG -D_LIBUNWIND_HIDE_SYMBOLS -I"$sources/libunwind/include" "$sources/libunwind/src/Unwind-wasm.c"
wasm-ar rcs "$OUT/libc++.a" libcxx/*.o libcxxabi/*.o Unwind-wasm.o
"$OUT/bin/wasm-c++" -c -Os "$ours/uncaught.cpp" -o "$OUT/uncaught.o"
