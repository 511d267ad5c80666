#!/usr/bin/env bash
# GNU bash, compiled but not linked.
# sources: bash
# needs: toolchain musl autoconf
# shellcheck disable=SC2154 # The builder sets DEP_*.

cd bash || exit
lenient=(-Wno-{deprecated-non-prototype,parentheses,int-conversion,incompatible-{,function-}pointer-types})
# The bash_cv answers are those of Linux, which a cross build cannot test.
CONFIG_SITE=$DEP_autoconf/config.site ./configure --host=wasm64-pc-linux-gnu --build="$(sh support/config.guess)" --prefix=/usr \
    --without-bash-malloc --disable-nls --enable-job-control bash_cv_termcap_lib=gnutermcap \
    CC=wasm-cc AR=wasm-ar RANLIB=wasm-ranlib CFLAGS="-O2 -std=gnu17 ${lenient[*]}" \
    CFLAGS_FOR_BUILD='-O0 -std=gnu17' \
    ac_cv_func_{sbrk,brk,mmap_fixed_mapped}=no \
    ac_cv_func_{chown_works,strcoll_works,working_mktime}=yes \
    bash_cv_{job_control_missing,sys_named_pipes,func_sigsetjmp,dev_stdin}=present bash_cv_dev_fd=standard \
    bash_cv_{unusable_rtsigs,ulimit_maxfds,getenv_redef}=no \
    bash_cv_{getcwd_malloc,printf_a_format}=yes bash_cv_wexitstatus_offset=8 bash_cv_func_strtoimax=yes \
    bash_cv_{wcontinued_broken,dup2_broken,pgrp_pipe,must_reinstall_sighandlers,func_strcoll_broken}=no
touch y.tab.c y.tab.h # They are up to date, whatever their times say.
# A call must have exactly the function's types. One declaration is wrong, one lacks the parameters for which some
# callers pass an int, and the termcap library lacks some.
sed -i.orig '/wcsnwidth/s/size_t, int/size_t, size_t/' externs.h
sed -i.orig 's/void add_unwind_protect ()/void add_unwind_protect (Function *, char *)/' unwind_prot.h
make -C lib/termcap CPPFLAGS='-include unistd.h -include string.h'
WASM_LINK=object make bash ADDON_CFLAGS=-Dmain=__main_with_environ STATIC_LD= LOCAL_LDFLAGS=
cp bash "$OUT/bash.o"
# For our own code that is linked with it.
mkdir "$OUT/include"
find . -name '*.h' | tar -cf - -T - | tar -xf - -C "$OUT/include"
