#!/usr/bin/env bash
# The wheels of the build backends that projects ask pip for.
# sources: wheel-editables wheel-flit-core wheel-hatchling wheel-packaging wheel-pathspec wheel-pluggy wheel-poetry-core wheel-setuptools wheel-tomlkit wheel-trove-classifiers wheel-wheel
# guest: shell 32

wheels=$OUT/root/usr/share/python-wheels
mkdir -p "$wheels"
for wheel in wheel-*; do
    cd "$WORK/$wheel" || exit
    find . -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
    name=$(echo ./*.dist-info)
    "$HOST_PYTHON" -m zipfile -c "$wheels/${name%.dist-info}-py3-none-any.whl" ./*
done
