#!/usr/bin/env bash
# Commands that build a Python package's extension modules for the guest. A package goes into $OUT/site, where each
# module's .so file is an object that the pack's recipe links into Python.
# sources: cython meson versioneer pybind11
# needs: toolchain musl libcxx python-objects
# files: recipes/extension-tools
# tools: ninja pkg-config
# shellcheck disable=SC2154 # The builder sets DEP_*.

ours=$RUNTIMES/recipes/extension-tools
mkdir "$OUT/bin" "$OUT/python"
cp -R {cython,meson,versioneer,pybind11}/* "$OUT/python"
cp -R "$ours/include" "$ours/cross.ini" "$OUT"
install -m 755 "$ours"/{extension-cc,meson-package,package-metadata} "$OUT/bin"
ln -s extension-cc "$OUT/bin/extension-c++"

python_command() {
    # shellcheck disable=SC2016 # The command expands these.
    printf '#!/bin/sh\nPYTHONPATH=%s${PYTHONPATH:+:$PYTHONPATH} exec %s %s "$@"\n' "$OUT/python" "$HOST_PYTHON" "${2:-}" >"$OUT/bin/$1"
    chmod +x "$OUT/bin/$1"
}
python_command python3
python_command cython '-m cython'
# meson runs this file again from a build, with no PYTHONPATH.
echo 'import sys, mesonbuild.mesonmain as it; sys.exit(it.main())' >"$OUT/python/meson.py"
python_command meson "$OUT/python/meson.py"
