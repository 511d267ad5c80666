#!/usr/bin/env bash
# The real pip, for virtual environments and local files, and the wheels of the build backends that projects ask for.
# sources: pip wheel-editables wheel-flit-core wheel-hatchling wheel-packaging wheel-pathspec wheel-pluggy wheel-poetry-core wheel-setuptools wheel-tomlkit wheel-trove-classifiers wheel-wheel
# needs: python-native
# guest: python 32

installed=$OUT/root/usr/lib/fumehood/pip wheels=$OUT/root/usr/share/python-wheels
mkdir -p "${installed%/*}" "$wheels" "$OUT/root/etc"
mv pip "$installed"
find "$installed" -name '*.exe' -delete
native-python -m compileall -q --invalidation-mode unchecked-hash -s "$OUT/root" -p / "$installed"

for wheel in wheel-*; do
    cd "$WORK/$wheel" || exit
    find . -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
    name=$(echo ./*.dist-info)
    "$HOST_PYTHON" -m zipfile -c "$wheels/${name%.dist-info}-py3-none-any.whl" ./*
done

# Asking an index would be a violation.
cat >"$OUT/root/etc/pip.conf" <<END
[global]
no-index = true
disable-pip-version-check = true
find-links = /usr/share/python-wheels

[install]
compile = false
END
