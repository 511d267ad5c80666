#!/usr/bin/env bash
# The reference LAPACK. Flang has no WebAssembly target, so it writes LLVM's text for arm64, whose types have the same
# sizes, and our clang compiles that.
# sources: lapack
# needs: extension-tools
# tools: flang-new-19

compile() {
    local name=${1##*/}
    flang-new-19 --target=aarch64-linux-gnu -O1 -ffp-contract=off -w -S -emit-llvm "$1" -o "$name.ll"
    # C's functions of complex numbers take them by address here, and lround does not return an int.
    sed -i -E '/^target (triple|datalayout)/d; s/"(target-cpu|target-features|frame-pointer)"="[^"]*"/nounwind/g
        s/@(c(abs|sqrt|exp)f?)\(/@fortran_\1(/; s/@llvm\.lround\.i32\.f/@fortran_lround/' "$name.ll"
    extension-cc -c -O2 -w "$name.ll"
}
export -f compile

# shellcheck disable=SC2016 # make expands it.
objects=$(cd lapack/SRC && cp ../make.inc.example ../make.inc && echo 'list: ; @echo $(ALLOBJ) $(DEPRECSRC)' |
    make -s -f Makefile -f - list)
compile lapack/SRC/la_constants.f90
compile lapack/SRC/la_xisnan.F90
# OpenBLAS has some of these, and nothing calls the clocks.
for object in $objects; do
    ls "lapack/SRC/${object%.o}".[fF]*
done | sort -u | grep -vE '/(xerbla|xerbla_array|lsame|la_constants|la_xisnan|second_.*|dsecnd_.*)\.' >files
# Starting the compilers takes longer than most files do.
grep '\.f$' files | split -l 25 - group-
for group in group-*; do
    xargs awk 1 <"$group" >"$group.f"
done
{ ls group-*.f && grep -v '\.f$' files; } | xargs -I FILE -P "${MAKEFLAGS#-j}" bash -ec 'compile FILE'
mv ./*.o "$OUT"
