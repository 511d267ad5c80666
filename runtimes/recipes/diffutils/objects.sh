#!/usr/bin/env bash
# GNU diff, cmp, diff3 and sdiff, compiled but not linked.
# sources: diffutils
# needs: toolchain musl autoconf coreutils-objects

cd diffutils || exit
# Without fork, they start each other and pr with popen, and so need no Asyncify.
gnu-configure ac_cv_func_{fork,vfork}_works=no PR_PROGRAM=/usr/bin/pr \
    sv_cv_stack_direction=-1 sv_cv_stack_direction_msg=down
make -C lib
WASM_LINK=object make -C src
for name in diff cmp diff3 sdiff; do
    cp "src/$name" "$OUT/$name.o"
done
