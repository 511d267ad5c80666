#!/usr/bin/env bash
# pandas.
# sources: pandas
# needs: extension-tools numpy
# shellcheck disable=SC2154 # The builder sets DEP_*.

PYTHONPATH=$DEP_numpy/for-builds meson-package pandas -Doptimization=s
