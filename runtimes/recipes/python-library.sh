#!/usr/bin/env bash
# Python's standard library, with bytecode.
# needs: native-python cpython
# guest: python 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

library=$OUT/root/usr/lib/python3.13
mkdir -p "${library%/*}"
cp -R "$DEP_cpython/Lib" "$library"
cd "$library" || exit
# Tests, and what needs a screen or a network.
rm -r test idlelib tkinter turtledemo turtle.py ensurepip curses
find . -name __pycache__ -prune -exec rm -r {} +
mkdir lib-dynload
native-python -m compileall -q -j0 --invalidation-mode unchecked-hash -s "$OUT/root" -p / "$library"
