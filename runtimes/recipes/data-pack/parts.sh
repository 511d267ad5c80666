#!/usr/bin/env bash
# The data pack's compiled packages in one directory, and the libraries that they call in another.
# needs: numpy pandas matplotlib matplotlib-parts pillow lxml pyyaml markupsafe
# shellcheck disable=SC2154 # The builder sets DEP_*.

cp -R {"$DEP_numpy","$DEP_pandas","$DEP_matplotlib","$DEP_matplotlib_parts"}/site \
    {"$DEP_pillow","$DEP_lxml","$DEP_pyyaml","$DEP_markupsafe"}/site "$OUT"
mkdir "$OUT/lib"
cp "$DEP_openblas/lib/libopenblas.a" {"$DEP_freetype","$DEP_matplotlib_qhull","$DEP_pillow_jpeg","$DEP_lxml_libraries"}/lib/*.a \
    "$OUT/lib"
