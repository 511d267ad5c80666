#!/usr/bin/env bash
# The science pack's Python, which has the data pack's extension modules too.
# needs: python data-pack-parts lapack scipy scikit-learn statsmodels
# files: packs/link recipes/science-pack/fortran.c
# guest: science 70
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-ld -r --whole-archive "$DEP_openblas/lib/libopenblas.a" -o openblas.o
cp "$DEP_lapack"/*.o .
fortran=(./*.o)
extension-cc -c -O2 -Wall -Werror "$RUNTIMES/recipes/science-pack/fortran.c"
"$RUNTIMES/packs/link/link-pack" {"$DEP_scipy","$DEP_scikit_learn","$DEP_statsmodels"}/site --fortran "${fortran[@]}"
