#!/usr/bin/env bash
# PyYAML with LibYAML.
# sources: pyyaml libyaml
# needs: extension-tools

mkdir "$OUT/site"
cp -R pyyaml/lib/{,_}yaml "$OUT/site"
package-metadata pyyaml
cython -3 --module-name yaml._yaml -I pyyaml pyyaml/yaml/_yaml.pyx
extension-cc -c -Os -DNDEBUG -DYAML_VERSION_{MAJOR=0,MINOR=2,PATCH=5,STRING='"0.2.5"'} -Ilibyaml/include \
    pyyaml/yaml/_yaml.c libyaml/src/*.c
extension-cc -shared "$WORK"/*.o -o "$OUT/site/yaml/_yaml.so"
