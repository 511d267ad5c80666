#!/usr/bin/env bash
# The Python files of the science pack's compiled packages.
# needs: data-pack-installer scipy scikit-learn statsmodels
# guest: science 70
# shellcheck disable=SC2154 # The builder sets DEP_*.

cp -R {"$DEP_scipy","$DEP_scikit_learn","$DEP_statsmodels"}/site .
find site \( -name '*.so' -o -name '*.a' -o -name '*.pyx' -o -name '*.pyi' \) -delete
install-packages site
