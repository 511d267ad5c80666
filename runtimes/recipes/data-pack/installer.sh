#!/usr/bin/env bash
# The install-packages command.
# needs: python-native
# files: recipes/data-pack/install-packages

mkdir "$OUT/bin"
install -m 755 "$RUNTIMES/recipes/data-pack/install-packages" "$OUT/bin"
