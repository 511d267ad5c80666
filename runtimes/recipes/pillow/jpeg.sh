#!/usr/bin/env bash
# libjpeg-turbo, with the settings that its CMake build would choose.
# sources: libjpeg-turbo
# needs: extension-tools

cd libjpeg-turbo || exit
for header in jconfig.h jconfigint.h; do
    sed -E -e 's/^#cmakedefine (.*_SUPPORTED|HAVE_BUILTIN_CTZL)/#define \1/; /^#cmakedefine/d' \
        -e 's/@JPEG_LIB_VERSION@/62/; s/@VERSION@/2.1.5/; s/@LIBJPEG_TURBO_VERSION_NUMBER@/2001005/' \
        -e 's/@(BITS_IN_JSAMPLE|SIZE_T)@/8/; s/@INLINE@/inline/; s/@CMAKE_PROJECT_NAME@/libjpeg-turbo/; s/@[A-Z_]*@//' \
        "$header.in" >"$header"
done
sed 's/@COPYRIGHT_YEAR@/1991-2023/' jversion.h.in >jversion.h
sed -n '/^set(JPEG_SOURCES j/,/)/p' CMakeLists.txt | grep -oE '[a-z0-9]+\.c' |
    xargs extension-cc -c -O2 -w j{aricom,carith,darith,simd_none}.c
mkdir "$OUT/lib" "$OUT/include"
wasm-ar rcs "$OUT/lib/libjpeg.a" ./*.o
cp j{config,error,morecfg,peglib}.h "$OUT/include"
