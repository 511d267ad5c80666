#!/usr/bin/env bash
# GNU coreutils, compiled but not linked: one object for most, and one for each program that forks.
# sources: coreutils
# needs: toolchain musl autoconf

cd coreutils || exit
gnu-configure --cache-file=answers --enable-single-binary=symlinks --enable-single-binary-exceptions=timeout,split \
    --enable-install-program=arch --enable-no-install-program=chcon,chroot,pinky,runcon,stdbuf,uptime,users,who \
    --disable-libcap --disable-libsmack --without-{libgmp,openssl,linux-crypto} fu_cv_sys_stat_statvfs=yes
# What it learnt of the compiler and the C library holds for the other GNU programs too.
grep -E '^(ac|gl|gt)_cv_.*\}$' answers | grep -vE '^ac_cv_(env|prog|path|build|host)' >"$OUT/config.site"
# Generated headers come first, and only the default goal knows that.
WASM_LINK=object make all SUBDIRS=. MANS= INFO_DEPS= PROGRAMS='src/coreutils src/timeout src/split'
for name in coreutils timeout split; do
    cp "src/$name" "$OUT/$name.o"
done
sed -n 's/^SINGLE_BINARY_PROGRAM("\([^"]*\)".*/\1/p' src/coreutils.h | sed 's/^ginstall$/install/' >"$OUT/names"
