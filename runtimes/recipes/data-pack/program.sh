#!/usr/bin/env bash
# The data pack's Python, with the packages' extension modules built in.
# needs: python data-pack-parts
# files: packs/link
# guest: data 60

"$RUNTIMES/packs/link/link-pack"
