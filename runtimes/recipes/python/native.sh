#!/usr/bin/env bash
# The same CPython for this machine: a cross build needs it to freeze modules and compile bytecode.
# sources: cpython

cd cpython || exit
{
    echo '*disabled*'
    sed -n 's/^@MODULE_[A-Z0-9_]*@\([a-z_0-9]*\) .*/\1/p' Modules/Setup.stdlib.in | grep -vxE '_opcode|_struct|math|unicodedata'
} >Modules/Setup.local
./configure --disable-test-modules --without-{ensurepip,mimalloc,doc-strings} --with-pkg-config=no \
    MODULE_BUILDTYPE=static CFLAGS=-O0 OPT=-DNDEBUG
make pybuilddir.txt
mkdir "$OUT/bin" "$OUT/tree"
mv python* pybuilddir.txt build Lib Modules "$OUT/tree"
find "$OUT/tree" -name '*.o' -delete
ln -s "$(find "$OUT/tree" -maxdepth 1 -type f \( -name python -o -name python.exe \))" "$OUT/bin/native-python"
