#!/usr/bin/env bash
# FreeType draws text, and Raqm lays it out with HarfBuzz and SheenBidi. matplotlib and Pillow share them.
# sources: freetype harfbuzz sheenbidi raqm
# needs: extension-tools
# shellcheck disable=SC2154 # The builder sets DEP_*.

meson setup build freetype --cross-file "$DEP_extension_tools/cross.ini" --prefix="$OUT" --libdir=lib \
    --default-library=static --auto-features=disabled -Dzlib=internal -Dharfbuzz=disabled -Ddebug=false -Doptimization=2
ninja -C build "$MAKEFLAGS" install

version=$(sed -n "s/^ *version *: '\([0-9.]*\)',/\1/p" raqm/meson.build | head -1)
IFS=. read -r major minor micro <<<"$version"
sed "s/@RAQM_VERSION_MAJOR@/$major/; s/@RAQM_VERSION_MINOR@/$minor/; s/@RAQM_VERSION_MICRO@/$micro/; s/@RAQM_VERSION@/$version/" \
    raqm/src/raqm-version.h.in >"$OUT/include/raqm-version.h"
cp raqm/src/raqm.h "$OUT/include"
mkdir "$OUT/include/harfbuzz"
cp harfbuzz/src/hb*.h "$OUT/include/harfbuzz"

flags=(-c -Os -w -DNDEBUG -I"$OUT"/include{,/freetype2,/harfbuzz} -Isheenbidi/{Headers,Source})
extension-c++ "${flags[@]}" -std=c++17 -fno-{exceptions,rtti} -DHAVE_FREETYPE -DHB_NO_{MT,PRAGMA_GCC_DIAGNOSTIC_ERROR} \
    harfbuzz/src/harfbuzz.cc
extension-cc "${flags[@]}" -DSB_CONFIG_UNITY -DRAQM_SHEENBIDI{,_GT_2_9} sheenbidi/Source/SheenBidi.c raqm/src/raqm.c
wasm-ar rcs "$OUT/lib/libraqm.a" ./*.o
printf 'Name: raqm\nDescription: Text layout\nVersion: %s\nRequires: freetype2\nCflags: -I%s\n' "$version" "$OUT/include" \
    >"$OUT/lib/pkgconfig/raqm.pc"
