#!/usr/bin/env bash
# scikit-learn.
# sources: scikit-learn
# needs: science-pack-tools scipy
# shellcheck disable=SC2154 # The builder sets DEP_*.

cp scikit-learn/COPYING scikit-learn/LICENSE
PYTHONPATH=$DEP_scipy/for-builds science-package scikit-learn -Doptimization=s
mv "$OUT"/site/scikit-learn-*.dist-info record
mv record "$OUT/site/scikit_learn-$(sed -n 's/^Version: //p' scikit-learn/PKG-INFO).dist-info"
