#!/usr/bin/env bash
# Our C shim, which stands between musl and the host.
# sources: musl
# needs: toolchain binaryen musl
# files: shim/include shim/src shim/stacks recipes/shim/wasm-link
# shellcheck disable=SC2154 # The builder sets DEP_*.

mkdir "$OUT/bin" "$OUT/private"
install -m 755 "$RUNTIMES/recipes/shim/wasm-link" "$OUT/bin"
cp -R "$RUNTIMES/shim/include" "$OUT"
cp "$RUNTIMES"/shim/{src,stacks}/*.h "$OUT/private"

# The shim is compiled as a part of musl, with its internal headers.
internal=$DEP_musl/internal
cat >"$OUT/bin/shim-cc" <<END
#!/bin/sh
exec wasm-cc -std=gnu2x -O2 -Wall -Werror -Wno-unused-function -D_XOPEN_SOURCE=700 -I$OUT/include -I$OUT/private \\
    -isystem $internal/arch/wasm64 -isystem $internal/arch/generic -isystem $OUT/musl/src/include \\
    -isystem $internal/internal -isystem $internal "\$@"
END
chmod +x "$OUT/bin/shim-cc"
# musl's internal headers reach the public ones as ../../include.
mkdir -p "$OUT/musl/src"
cp -R "$internal/include" "$OUT/musl/src"
ln -s "$DEP_musl/include" "$OUT/musl/include"

find "$RUNTIMES/shim/src" -name '*.c' -print0 | sort -z | xargs -0 "$OUT/bin/shim-cc" -c
"$OUT/bin/shim-cc" -c -w -Dgetenv=__shim_time_zone musl/src/time/__tz.c
wasm-ld -r ./*.o -o "$OUT/shim.o"
for kind in plain asyncify; do
    "$OUT/bin/shim-cc" -c "$RUNTIMES/shim/stacks/$kind.c" -o "$OUT/$kind.o"
done
