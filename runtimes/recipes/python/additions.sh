#!/usr/bin/env bash
# Our own modules in Python's library.
# needs: python-native
# files: python/lib python/site
# guest: python 31

library=$OUT/root/usr/lib/python3.13
mkdir -p "${library%/*}"
cp -R "$RUNTIMES/python/lib" "$library"
cp -R "$RUNTIMES/python/site" "$library/site-packages"
find "$library" \( -name __pycache__ -o -name '*.pyi' \) -prune -exec rm -r {} +
native-python -m compileall -q --invalidation-mode unchecked-hash -s "$OUT/root" -p / "$library"

mkdir "$OUT/root/usr/bin"
printf '#!/usr/bin/python3\nimport sys\nfrom pip.__main__ import main\nsys.exit(main(sys.argv[1:]))\n' >"$OUT/root/usr/bin/pip"
chmod +x "$OUT/root/usr/bin/pip"
ln -s pip "$OUT/root/usr/bin/pip3"
