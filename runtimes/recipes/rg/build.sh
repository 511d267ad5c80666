#!/usr/bin/env bash
# rg: ripgrep's everyday flags and ignore rules, over GNU grep. ripgrep itself would need a Rust target for our guests.
# needs: python-native
# files: recipes/rg/rg
# guest: shell 30

library=$OUT/root/usr/lib/fumehood/rg
mkdir -p "$library" "$OUT/root/usr/bin"
cp -R "$RUNTIMES/recipes/rg/rg" "$library"
native-python -m compileall -f -q --invalidation-mode unchecked-hash -s "$OUT/root" -p / "$library"
printf '%s\n' '#!/usr/bin/python3' 'import sys' 'sys.path[0] = "/usr/lib/fumehood/rg"' 'from rg.search import main' \
    'sys.exit(main(sys.argv[1:]))' >"$OUT/root/usr/bin/rg"
chmod +x "$OUT/root/usr/bin/rg"
