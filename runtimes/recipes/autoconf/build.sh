#!/usr/bin/env bash
# gnu-configure, and the answers that it gives to configure scripts: those that a cross build cannot
# test, and the functions and headers that musl has, which saves each package hundreds of trial links.
# needs: musl
# files: recipes/autoconf/gnu-configure
# shellcheck disable=SC2154 # The builder sets DEP_*.

mkdir "$OUT/bin"
install -m 755 "$RUNTIMES/recipes/autoconf/gnu-configure" "$OUT/bin"
cd "$DEP_musl/include" || exit

cat ./*.h ./*/*.h | grep -oE '[A-Za-z0-9_]+ ?\(' | tr -d ' (' | sort -u | comm -12 - ../symbols >"$WORK/functions"
find . -name '*.h' | sort | cut -c3- | tr './-' _ >"$WORK/headers"

# The same answers, for programs that are compiled without their configure script.
cat "$WORK"/{functions,headers} | tr '[:lower:]' '[:upper:]' | sed 's/.*/#define HAVE_& 1/' >"$OUT/have.h"
{
    sed 's/.*/ac_cv_func_&=yes ac_cv_have_decl_&=yes gl_cv_onwards_func_&=yes/' "$WORK/functions"
    sed 's/.*/ac_cv_header_&=yes/' "$WORK/headers"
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
