#!/usr/bin/env bash
# ContourPy and Kiwi, which matplotlib needs.
# sources: contourpy kiwisolver cppy
# needs: extension-tools

# ContourPy records the version of a tool that we do without.
mkdir -p stand-ins/meson_python-0.dist-info
printf 'Name: meson-python\nVersion: 0\n' >stand-ins/meson_python-0.dist-info/METADATA
PYTHONPATH=$WORK/stand-ins meson-package contourpy -Doptimization=s
sed -i -E "s|${OUT%/*/*}[^\"', ]*|/usr/src|g" "$OUT/site/contourpy/util/_build_config.py"
cp -R kiwisolver/py/kiwisolver "$OUT/site"
extension-c++ -c -Os -DNDEBUG -Ikiwisolver -Icppy/cppy/include kiwisolver/py/src/*.cpp
extension-cc -shared "$WORK"/*.o -o "$OUT/site/kiwisolver/_cext.so"
package-metadata kiwisolver
