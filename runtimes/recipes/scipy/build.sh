#!/usr/bin/env bash
# SciPy, without its one part in Fortran, scipy.odr, and with Python in the place of what Pythran would compile.
# sources: scipy
# needs: science-pack-tools openblas
# shellcheck disable=SC2154 # The builder sets DEP_*.

# For an integer this becomes an intrinsic, which LLVM calls with a 32-bit pointer.
sed -i 's|std::frexp(numRedcostLargeDomainCols / 10,|std::frexp(double(numRedcostLargeDomainCols / 10),|' \
    scipy/subprojects/highs/highs/mip/HighsRedcostFixing.cpp

# Its code names ways of rounding that WebAssembly lacks, and fesetround refuses them.
rounding='-DFE_DOWNWARD=0x400 -DFE_UPWARD=0x800 -DFE_TOWARDZERO=0xc00'
# Our compiler reads no arguments from a file.
export MESON_RSP_THRESHOLD=100000
# LAPACK joins OpenBLAS only when the program is linked.
PKG_CONFIG_LIBDIR=$DEP_openblas/lib/pkgconfig science-package scipy -Doptimization=s -D_without-fortran=true -Duse-pythran=false \
    -D{c,cpp}_args="$rounding"
sed -i -E "s|${OUT%/*/*}[^\"', ]*|/usr/src|g" "$OUT/site/scipy/__config__.py"

# What Cython reads of it when it builds other packages.
mkdir -p "$OUT/for-builds"
(cd "$OUT/site" && find scipy -name '*.pxd' -exec cp --parents -t "$OUT/for-builds" {} +)
find "$OUT/for-builds/scipy" -type d -exec touch {}/__init__.py \;
