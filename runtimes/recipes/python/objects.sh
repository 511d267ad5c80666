#!/usr/bin/env bash
# CPython as a static library, less the files of core.sh, with its headers and its standard library's source.
# sources: cpython
# needs: toolchain musl autoconf python-native compression sqlite
# files: recipes/python/hot-files
# shellcheck disable=SC2154 # The builder sets DEP_*.

cd cpython || exit
# What a cross build cannot test, then what the kernel lacks, so that hasattr(os, ...) is truthful.
cat >config.site <<END
ac_cv_buggy_getaddrinfo=no ac_cv_file__dev_ptmx=yes ac_cv_file__dev_ptc=no ac_cv_working_tzset=yes
ac_cv_pthread_is_default=yes ac_cv_pthread_system_supported=yes ac_cv_aligned_required=no
ac_cv_posix_semaphores_enabled=yes ac_cv_broken_sem_getvalue=no ac_cv_computed_gotos=no
END
for name in fork1 vfork dlopen timerfd_create memfd_create sendfile setns unshare chroot process_vm_readv; do
    echo "ac_cv_func_$name=no" >>config.site
done
for name in sys_xattr sys_timerfd sys_auxv linux_auxvec linux_can linux_tipc linux_qrtr \
    linux_vm_sockets linux_netlink netpacket_packet libintl; do
    echo "ac_cv_header_${name}_h=no" >>config.site
done
# Other recipes compile the first two, over our own ways to start a child and to share a semaphore.
echo '*disabled*
_posixsubprocess _multiprocessing syslog' >Modules/Setup.local

export CONFIG_SITE="$DEP_autoconf/config.site $PWD/config.site"
./configure --host=wasm64-linux-musl --build="$(./config.guess)" --prefix=/usr \
    --with-build-python=native-python --with-pymalloc --without-mimalloc --without-ensurepip --with-pkg-config=no \
    --disable-test-modules --enable-ipv6 --with-tzpath=/usr/share/zoneinfo \
    MODULE_BUILDTYPE=static CC=wasm-cc AR=wasm-ar READELF=true OPT='-DNDEBUG -O2' \
    CPPFLAGS="-I$DEP_compression/include -I$DEP_sqlite/include" LDFLAGS="-L$DEP_compression/lib -L$DEP_sqlite/lib"
# Every address is below 4 GiB, where the allocator's three-level map of 64-bit addresses would only cost time.
echo '#define WITH_PYMALLOC_RADIX_TREE 0' >>pyconfig.h
# shellcheck disable=SC2016 # make expands it.
objects=$(echo 'list: ; @echo $(LIBRARY_OBJS)' | make -s -f Makefile -f - list | tr ' ' '\n' |
    grep -vxf <(sed 's/\*/.*/; s/$/.o/' "$RUNTIMES/recipes/python/hot-files") | xargs)
make LIBRARY_OBJS="$objects" libpython3.13.a Modules/{_decimal/libmpdec/libmpdec,expat/libexpat,_hacl/libHacl_Hash_SHA2}.a
# Only the interpreter's link, which is not ours, stands before this step.
make pybuilddir.txt PYTHON_FOR_BUILD_DEPS=

mkdir "$OUT/lib"
cp libpython3.13.a Modules/{_decimal/libmpdec,expat,_hacl}/*.a "$OUT/lib"
cp pyconfig.h Include
mv Include "$OUT/include"
mv Lib "$OUT/Lib"
cp LICENSE "$OUT/Lib/LICENSE.txt"
# No path of the build machine may reach a guest.
for file in "$(cat pybuilddir.txt)"/_sysconfigdata_*.py; do
    sed -E -e "s| *-[IL]${OUT%/*}/[^ ']*||g" -e "s|${WORK}|/usr/src|g" -e "s|${OUT%/*}|/usr/src|g" \
        "$file" >"$OUT/Lib/${file##*/}"
done
