#!/usr/bin/env bash
# git, and its transport for HTTP.
# needs: toolchain musl shim git-objects
# files: recipes/git/gitconfig
# guest: shell 30
# shellcheck disable=SC2154 # The builder sets DEP_*.

wasm-link git 8192 plain "$DEP_git_objects/git.o"
wasm-link git-remote-http 8192 plain "$DEP_git_objects/git-remote-http.o"
cd "$OUT/root" || exit
mkdir -p etc usr/lib usr/share/git-core
cp "$RUNTIMES/recipes/git/gitconfig" etc
cp -R "$DEP_git_objects/scripts" usr/lib/git-core
cp -R "$DEP_git_objects/templates" usr/share/git-core
for name in git git-{receive-pack,upload-archive,upload-pack}; do
    ln -s /usr/bin/git "usr/lib/git-core/$name"
done
mv usr/bin/git-remote-http usr/lib/git-core
ln -s git-remote-http usr/lib/git-core/git-remote-https
