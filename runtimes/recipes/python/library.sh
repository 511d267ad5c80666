#!/usr/bin/env bash
# Python's standard library, with bytecode.
# needs: python-native python-objects
# guest: python 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

library=$OUT/root/usr/lib/python3.13
mkdir -p "${library%/*}"
cp -R "$DEP_python_objects/Lib" "$library"
cd "$library" || exit
# Tests, and what needs a screen or a network.
rm -r test idlelib tkinter turtledemo turtle.py ensurepip/* curses
find . -name __pycache__ -prune -exec rm -r {} +
mkdir lib-dynload

# For the description of the sandbox: what Python has on Linux and lacks here.
mkdir -p "$OUT/root/usr/share/fumehood"
public='import sys; print(*sorted(sys.stdlib_module_names - {*sys.builtin_module_names}), sep="\n")'
native-python -c "$public" | grep -Ev '^(_|(msvcrt|nt|winreg|winsound)$)' | while read -r name; do
    [ -e "$name" ] || [ -e "$name.py" ] || grep -q "PyInit_$name" "$DEP_python_objects"/lib/libpython*.a || echo "$name"
done >"$OUT/root/usr/share/fumehood/missing-modules"
native-python -m compileall -q --invalidation-mode unchecked-hash -s "$OUT/root" -p / "$library"
