#!/usr/bin/env bash
# Our own modules in the science pack.
# needs: data-pack-installer
# files: packs/science
# guest: science 71

cp -R "$RUNTIMES/packs/science" site
install-packages site
mkdir -p "$OUT/root/usr/share/fumehood/packs/science"
