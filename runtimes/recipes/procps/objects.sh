#!/usr/bin/env bash
# The programs of procps that list processes and memory, compiled but not linked.
# sources: procps
# needs: toolchain musl autoconf
# shellcheck disable=SC2154 # The builder sets DEP_*.

cd procps || exit
version=$(sed -n "s/^PACKAGE_VERSION='\(.*\)'/\1/p" configure)
{
    cat "$DEP_autoconf/have.h"
    printf '#define %s\n' _GNU_SOURCE NUMA_DISABLE HAVE_PROGRAM_INVOCATION_{,SHORT_}NAME {PACKAGE,PACKAGE_NAME}' "procps-ng"' \
        {VERSION,PACKAGE_VERSION}" \"$version\"" "PACKAGE_STRING \"procps-ng $version\""
} >config.h
compile() {
    wasm-cc -Os -std=gnu17 -include "$WORK/procps/config.h" -I"$WORK"/procps/{,local,library/include} -c "$@"
}
mkdir common ps
(cd common && compile ../library/{devname,escape,meminfo,namespace,numa,pids,pwcache,readproc,stat,sysinfo,uptime,version,wchan}.c \
    ../local/{fileutils,signals,strutils}.c)
wasm-ar rcs common.a common/*.o
(cd ps && compile ../src/ps/{display,global,help,output,parser,select,signames,sortformat}.c)
wasm-ld -r ps/*.o common.a -o "$OUT/ps.o"
for name in pgrep pidof free uptime; do
    compile "src/$name.c"
    wasm-ld -r "$name.o" common.a -o "$OUT/$name.o"
done
