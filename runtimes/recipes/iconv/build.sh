#!/usr/bin/env bash
# iconv. glibc's cannot be built apart from glibc, and musl knows few encodings, so this one uses Python's.
# files: recipes/iconv/iconv.py
# guest: shell 30

mkdir -p "$OUT/root/usr/bin"
{ echo '#!/usr/bin/python3' && cat "$RUNTIMES/recipes/iconv/iconv.py"; } >"$OUT/root/usr/bin/iconv"
chmod +x "$OUT/root/usr/bin/iconv"
