#!/usr/bin/env bash
# The rest of the guests' file system: /etc, time zones, and the usual directories and links.
# sources: tzdata
# files: root
# guest: python 0

cp -R "$RUNTIMES/root" "$OUT/root"
mkdir -p "$OUT"/root/{dev,home,proc,var,usr/{bin,share,local/bin}}
mv tzdata/tzdata/zoneinfo "$OUT/root/usr/share"
cd "$OUT/root" || exit
find usr/share/zoneinfo -name __init__.py -delete
ln -s usr/bin bin
ln -s usr/lib lib
ln -s /usr/share/zoneinfo/UTC etc/localtime
ln -s /dev/fd/0 dev/stdin
ln -s /dev/fd/1 dev/stdout
ln -s /dev/fd/2 dev/stderr
ln -s /tmp dev/shm
ln -s /tmp var/tmp
