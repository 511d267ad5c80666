#!/usr/bin/env bash
# GNU awk, which forks for its pipes.
# needs: toolchain musl shim gawk-objects
# files: recipes/gawk/extension.c
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-cc -O2 -c "$RUNTIMES/recipes/gawk/extension.c"
# What reads and splits records. Only the debugger jumps out of these, at a fatal error, which then ends it.
busy=(inrec get_a_record rs1scan set_record purge_record def_parse_field set_field get_field r_get_field
    r_force_number r_unref op_assign str_lookup str_exists)
NEVER_UNWOUND=$(IFS=,; echo "${busy[*]}") wasm-link gawk 1024 asyncify "$DEP_gawk_objects"/{gawk,inplace}.o extension.o
ln -s gawk "$OUT/root/usr/bin/awk"
mkdir -p "$OUT"/root/usr/{lib/gawk,share/awk}
touch "$OUT/root/usr/lib/gawk/inplace.so"
cp "$DEP_gawk_objects"/library/{assert,getopt,inplace,join,ord,round,shellquote,strtonum}.awk "$OUT/root/usr/share/awk"
