#!/usr/bin/env bash
# Our own modules in the data pack, and what puts its directory on Python's path.
# needs: data-pack-installer
# files: packs/data
# guest: data 61

cp -R "$RUNTIMES/packs/data" site
install-packages site
mkdir -p "$OUT/root/usr/share/fumehood/packs/data" "$OUT/root/usr/lib/python3.13/site-packages"
# It comes after site-packages, so an operator's own version of a package wins.
echo /usr/lib/python3.13/pack-packages >"$OUT/root/usr/lib/python3.13/site-packages/fumehood-packs.pth"
