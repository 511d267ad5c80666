#!/usr/bin/env bash
# MarkupSafe, which Jinja2 needs.
# sources: markupsafe
# needs: extension-tools

mkdir "$OUT/site"
mv markupsafe/src/markupsafe/_speedups.c .
cp -R markupsafe/src/markupsafe "$OUT/site"
package-metadata markupsafe
extension-cc -c -O2 -DNDEBUG _speedups.c -o "$OUT/site/markupsafe/_speedups.so"
