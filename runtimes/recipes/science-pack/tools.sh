#!/usr/bin/env bash
# SciPy's build imports numpy under the Python that it builds for, so this is that Python for this machine, with numpy
# and Cython. The command `science-package` is meson-package with them.
# sources: cpython zlib native-cython native-numpy meson
# needs: extension-tools numpy
# shellcheck disable=SC2154 # The builder sets DEP_*.

(cd zlib && cc -O2 -fPIC -DHAVE_UNISTD_H -c ./*.c && ar rcs libz.a ./*.o)
(
    cd cpython || exit
    ./configure --prefix="$OUT/python" --disable-test-modules --without-{ensurepip,static-libpython} OPT='-DNDEBUG -O1' \
        ZLIB_CFLAGS="-I$WORK/zlib" ZLIB_LIBS="$WORK/zlib/libz.a"
    make
    make -j1 bininstall libinstall sharedinstall inclinstall COMPILEALL_OPTS='-x .'
)
python=$OUT/python/bin/python3 site=$OUT/python/lib/python3.13/site-packages
cp -R {native-cython,native-numpy,meson}/* "$site"
rm -r "$site/numpy/_core/"{include,lib}
cp -R "$DEP_numpy/site/numpy/_core/"{include,lib} "$site/numpy/_core"

python_command() {
    printf '#!%s\nimport sys\nfrom %s import %s as main\nsys.exit(main())\n' "$python" "$2" "$3" >"$OUT/python/bin/$1"
    chmod +x "$OUT/python/bin/$1"
}
python_command cython Cython.Compiler.Main setuptools_main
python_command meson mesonbuild.mesonmain main
python_command f2py numpy.f2py.f2py2e main

mkdir "$OUT/bin"
cat >"$OUT/bin/science-package" <<END
#!/bin/sh
PATH=$OUT/python/bin:\$PATH PKG_CONFIG_LIBDIR=$site/numpy/_core/lib/pkgconfig:\${PKG_CONFIG_LIBDIR:-} exec meson-package "\$@"
END
chmod +x "$OUT/bin/science-package"
