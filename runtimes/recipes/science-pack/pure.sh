#!/usr/bin/env bash
# The science pack's pure Python packages.
# sources: cloudpickle formulaic interface-meta joblib narwhals patsy threadpoolctl wrapt
# needs: data-pack-installer
# guest: science 70

mkdir tmp/site
for wheel in *; do
    [ "$wheel" = tmp ] || cp -R "$wheel"/* tmp/site
done
rm -r tmp/site/joblib/test
install-packages tmp/site
