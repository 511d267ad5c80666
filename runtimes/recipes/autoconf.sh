#!/usr/bin/env bash
# gnu-configure, and the answers that it gives to configure scripts: those that a cross build cannot
# test, and the functions and headers that musl has, which saves each package hundreds of trial links.
# needs: musl
# files: toolchain/gnu-configure
# shellcheck disable=SC2154 # The builder sets DEP_*.

mkdir "$OUT/bin"
install -m 755 "$RUNTIMES/toolchain/gnu-configure" "$OUT/bin"
cd "$DEP_musl/include" || exit

# An archive opens with the names of its symbols.
symbols=$(head -c 68 ../libc.a | tail -c 12 | tr -dc 0-9)
head -c $((68 + symbols)) ../libc.a | tr -c 'A-Za-z0-9_' '\n' | sort -u >"$WORK/defined"
cat ./*.h ./*/*.h | grep -oE '[A-Za-z0-9_]+ ?\(' | tr -d ' (' | sort -u >"$WORK/declared"
{
    comm -12 "$WORK/defined" "$WORK/declared" |
        sed 's/.*/ac_cv_func_&=yes ac_cv_have_decl_&=yes gl_cv_onwards_func_&=yes/'
    find . -name '*.h' | sort | cut -c3- | tr './-' _ | sed 's/.*/ac_cv_header_&=yes/'
    # The kernel lacks these.
    printf '%s=no\n' ac_cv_func_{sbrk,brk,mmap_fixed_mapped,inotify_init,splice} \
        {ac_cv,gl_cv_onwards}_func_copy_file_range gl_cv_sys_{stack_overflow_works,xsi_stack_overflow_heuristic}
    # gnulib's own versions have GNU's extensions and messages, and musl's do not.
    printf 'gl_cv_func_%s=no\n' re_compile_pattern_working getopt_{gnu,long_gnu} fnmatch_{gnu,posix}
    # These work, and gnulib's replacements are slower.
    printf 'gl_cv_func_%s=yes\n' getcwd_{null,path_max,succeeds_beyond_4k} working_{mktime,utimes} nanosleep \
        {strtod,strtold,strtoll,strtoull,futimens}_works printf_{directive_n,directive_lc,directive_b,sizes_c23}
    echo gl_cv_header_working_fcntl_h=yes
} >"$OUT/config.site"
