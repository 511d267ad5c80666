#!/usr/bin/env bash
# Pillow, with zlib, JPEG and fonts.
# sources: pillow
# needs: extension-tools compression freetype pillow-jpeg
# shellcheck disable=SC2154 # The builder sets DEP_*.

mkdir "$OUT/site"
cp -R pillow/src/PIL "$OUT/site"
package-metadata pillow
cd pillow/src || exit
printf '%s\n' {_imaging{,ft,math,morph},decode,encode,map,display,outline,path}.c libImaging/*.c |
    xargs -n 8 -P "${MAKEFLAGS#-j}" extension-cc -c -O2 -DNDEBUG -DHAVE_{LIBZ,LIBJPEG,RAQM,RAQM_SYSTEM} \
        -DPILLOW_VERSION="\"$(sed -n 's/^Version: //p' ../PKG-INFO)\"" -IlibImaging \
        -I{"$DEP_compression","$DEP_pillow_jpeg"}/include -I"$DEP_freetype"/include{,/freetype2,/harfbuzz}
for module in _imaging{ft,math,morph}; do
    extension-cc -shared "$module.o" Mode.o -o "$OUT/site/PIL/$module.so"
    rm "$module.o"
done
extension-cc -shared "$PWD"/*.o -o "$OUT/site/PIL/_imaging.so"
