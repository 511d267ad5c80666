#!/usr/bin/env bash
# statsmodels.
# sources: statsmodels packaging
# needs: science-pack-tools scipy
# shellcheck disable=SC2154 # The builder sets DEP_*.

# Its build asks this module for the version.
mkdir stand-ins
echo "def get_version(root): return '$(sed -n 's/^Version: //p' statsmodels/PKG-INFO)'" >stand-ins/setuptools_scm.py
PYTHONPATH=$DEP_scipy/for-builds:$WORK/stand-ins:$WORK/packaging science-package statsmodels -Doptimization=s
