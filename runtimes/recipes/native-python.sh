#!/usr/bin/env bash
# The same CPython for this machine: a cross build needs it to freeze modules and compile bytecode.
# sources: cpython

cd cpython || exit
printf '*disabled*\n%s\n' "_ssl _hashlib _ctypes _curses _curses_panel readline _tkinter _dbm _gdbm _uuid _sqlite3
    _decimal _lzma _bz2 pyexpat _elementtree _asyncio _zoneinfo _multibytecodec _codecs_cn _codecs_hk
    _codecs_iso2022 _codecs_jp _codecs_kr _codecs_tw" | sed '3,$s/^ *//' >Modules/Setup.local
./configure --disable-test-modules --without-ensurepip --without-mimalloc CFLAGS=-O0 OPT=-DNDEBUG
make
mkdir "$OUT/bin" "$OUT/tree"
mv python* pybuilddir.txt build Lib Modules "$OUT/tree"
find "$OUT/tree" -name '*.o' -delete
ln -s "$(find "$OUT/tree" -maxdepth 1 -type f \( -name python -o -name python.exe \))" "$OUT/bin/native-python"
