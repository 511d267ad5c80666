#!/usr/bin/env bash
# numpy over OpenBLAS, and what other packages need of it while they are built.
# sources: numpy
# needs: extension-tools openblas
# shellcheck disable=SC2154 # The builder sets DEP_*.

# Two longs are printed as ints, which garbles a common error where arguments do not each take eight bytes.
sed -i 's/"size %d and the array at index %d has size %d"/"size %zd and the array at index %d has size %zd"/' \
    numpy/numpy/_core/src/multiarray/multiarraymodule.c

export PKG_CONFIG_LIBDIR=$DEP_openblas/lib/pkgconfig MESON="python3 $WORK/numpy/vendored-meson/meson/meson.py"
meson-package numpy -Dblas=openblas -Dlapack=none -Dtest-simd=
sed -i -E "s|${OUT%/*/*}[^\"', ]*|/usr/src|g" "$OUT/site/numpy/__config__.py"

# The Python that runs a build cannot import the real package.
mkdir -p "$OUT/for-builds/numpy"
cp "$OUT"/site/numpy/*.pxd "$OUT/for-builds/numpy"
printf 'def get_include():\n    return "%s"\n' "$OUT/site/numpy/_core/include" >"$OUT/for-builds/numpy/__init__.py"
