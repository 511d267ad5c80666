#!/usr/bin/env bash
# git, for all that is local.
# needs: toolchain musl shim git-objects
# files: recipes/git/gitconfig
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link git 8192 plain "$DEP_git_objects/git.o"
cd "$OUT/root" || exit
mkdir -p etc usr/lib usr/share/git-core
cp "$RUNTIMES/recipes/git/gitconfig" etc
cp -R "$DEP_git_objects/scripts" usr/lib/git-core
cp -R "$DEP_git_objects/templates" usr/share/git-core
for name in git git-{receive-pack,upload-archive,upload-pack}; do
    ln -s /usr/bin/git "usr/lib/git-core/$name"
done
