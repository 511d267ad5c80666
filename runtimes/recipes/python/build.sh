#!/usr/bin/env bash
# The python command: CPython's library with our own main.
# sources: cpython
# needs: toolchain musl shim compression sqlite python-objects python-core python-modules
# files: python/src recipes/python/link-python
# guest: python 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-cc -O2 -Wall -Werror -DNDEBUG -I"$DEP_python_objects/include" -I"$DEP_python_objects/include/internal" \
    -I"$DEP_shim/include" -Icpython/Modules -c "$RUNTIMES"/python/src/*.c
mkdir "$OUT/bin" "$OUT/objects"
mv ./*.o "$OUT/objects"
install -m 755 "$RUNTIMES/recipes/python/link-python" "$OUT/bin"
"$OUT/bin/link-python" plain

cd "$OUT/root/usr" || exit
mv bin/python bin/python3.13
ln -s python3.13 bin/python3
ln -s python3 bin/python
mkdir libexec
printf '\177fumehood python cold\n' >libexec/python-cold
chmod +x libexec/python-cold
