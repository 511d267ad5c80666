#!/usr/bin/env bash
# Qhull, for triangulations.
# sources: qhull
# needs: extension-tools

mkdir -p "$OUT/lib/pkgconfig" "$OUT/include/libqhull_r"
extension-cc -c -O2 -w qhull/src/libqhull_r/*.c
wasm-ar rcs "$OUT/lib/libqhull_r.a" ./*.o
cp qhull/src/libqhull_r/*.h "$OUT/include/libqhull_r"
printf 'Name: qhull_r\nDescription: Qhull\nVersion: 8.0.2\nCflags: -I%s\n' "$OUT/include" >"$OUT/lib/pkgconfig/qhull_r.pc"
