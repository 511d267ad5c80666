#!/usr/bin/env bash
# The real pip, for virtual environments and local files.
# sources: pip
# needs: python-native
# guest: python 32

installed=$OUT/root/usr/lib/fumehood/pip
mkdir -p "${installed%/*}" "$OUT/root/usr/share/python-wheels" "$OUT/root/etc"
mv pip "$installed"
find "$installed" -name '*.exe' -delete
native-python -m compileall -q --invalidation-mode unchecked-hash -s "$OUT/root" -p / "$installed"

# Asking an index that the operator has not listed would be a violation. The host changes this setting for a network.
mkdir -p "$OUT/root/usr/share/fumehood/no-index"
native-python -c "import sys; sys.path[0] = '$installed'; from pip._internal.models.index import PyPI; print(PyPI.netloc)" \
    >"$OUT/root/usr/share/fumehood/pip-index"
touch "$OUT/root/usr/share/fumehood/no-index/index.html"
cat >"$OUT/root/etc/pip.conf" <<END
[global]
no-index = true
disable-pip-version-check = true
find-links = /usr/share/python-wheels

[install]
compile = false
END
