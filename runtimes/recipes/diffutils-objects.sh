#!/usr/bin/env bash
# GNU diff and cmp, compiled but not linked.
# sources: diffutils
# needs: toolchain musl autoconf
# probes: shim

cd diffutils || exit
# Without fork, diff starts pr with popen, and so needs no Asyncify.
gnu-configure ac_cv_func_{fork,vfork}_works=no PR_PROGRAM=/usr/bin/pr \
    sv_cv_stack_direction=-1 sv_cv_stack_direction_msg=down
make -C lib
WASM_LINK=object make -C src PROGRAMS='diff cmp'
cp src/diff "$OUT/diff.o"
cp src/cmp "$OUT/cmp.o"
