#!/usr/bin/env bash
# matplotlib.
# sources: matplotlib
# needs: extension-tools freetype matplotlib-qhull
# shellcheck disable=SC2154 # The builder sets DEP_*.

# Its build runs this module to learn the version.
mkdir stand-ins
echo "print('$(sed -n 's/^Version: //p' matplotlib/PKG-INFO)')" >stand-ins/setuptools_scm.py
export PYTHONPATH=$WORK/stand-ins PKG_CONFIG_LIBDIR=$DEP_freetype/lib/pkgconfig:$DEP_matplotlib_qhull/lib/pkgconfig
meson-package matplotlib -Dsystem-{freetype,libraqm,qhull}=true -Doptimization=s
find "$OUT/site" -name baseline_images -prune -exec rm -r {} +
