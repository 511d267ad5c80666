#!/usr/bin/env bash
# libxml2 and libxslt.
# sources: libxml2 libxslt
# needs: extension-tools autoconf compression
# shellcheck disable=SC2154 # The builder sets DEP_*.

options=(--prefix="$OUT" --sysconfdir=/etc --disable-shared --without-python CFLAGS='-O2 -w' PKG_CONFIG=pkg-config PKG_CONFIG_LIBDIR="$OUT/lib/pkgconfig")
cd libxml2 || exit
gnu-configure "${options[@]}" --with-zlib="$DEP_compression" --with-schematron --without-modules
make install-libLTLIBRARIES install-binSCRIPTS
make -C include install
cd ../libxslt || exit
gnu-configure "${options[@]}" --with-libxml-prefix="$OUT" --without-{crypto,plugins}
make -C libxslt install
make -C libexslt install
