#!/usr/bin/env bash
# Binaryen's wasm-opt, from Debian's package or the project's own archive. With neither, the one on PATH is used.
# sources: binaryen

[ -d binaryen ] || exit 0
mv binaryen "$OUT"
mkdir "$OUT/bin"
if [ -d "$OUT/binaryen/usr" ]; then
    # Debian's program runs with the libraries of its own release, which were unpacked beside it.
    loader=$(find "$OUT"/binaryen/usr/lib/*-linux-gnu -maxdepth 1 -name 'ld-linux*')
    command="$loader --library-path ${loader%/*} $OUT/binaryen/usr/bin/wasm-opt"
else
    command=$OUT/binaryen/bin/wasm-opt
fi
printf '#!/bin/sh\nexec %s "$@"\n' "$command" >"$OUT/bin/wasm-opt"
chmod +x "$OUT/bin/wasm-opt"
"$OUT/bin/wasm-opt" --version
