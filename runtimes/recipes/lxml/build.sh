#!/usr/bin/env bash
# lxml, from the C that its source archive carries.
# sources: lxml
# needs: extension-tools lxml-libraries
# shellcheck disable=SC2154 # The builder sets DEP_*.

mkdir "$OUT/site"
package-metadata lxml
cd lxml/src || exit
printf '%s\n' lxml/{etree,objectify}.c | xargs -n 1 -P "${MAKEFLAGS#-j}" extension-cc -c -Os -DNDEBUG \
    -DCYTHON_CLINE_IN_TRACEBACK=0 -Ilxml{,/includes} -I"$DEP_lxml_libraries"/include{,/libxml2}
find lxml \( -name '*.[ch]' -o -name '*.px[di]' -o -name '*.pyx' \) -delete
rm -r lxml/tests lxml/html/tests
cp -R lxml "$OUT/site"
for module in etree objectify; do
    mv "$module.o" "$OUT/site/lxml/$module.so"
done
