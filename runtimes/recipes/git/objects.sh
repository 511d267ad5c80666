#!/usr/bin/env bash
# git and its transport for HTTP, compiled but not linked, and the commands of it that are shell scripts.
# sources: git
# needs: toolchain musl compression curl-tls curl-objects
# files: recipes/git/spawn.h
# shellcheck disable=SC2154 # The builder sets DEP_*.

cd git || exit
cp "$RUNTIMES/recipes/git/spawn.h" borrowed-spawn.h
sed -i -E -e '/^void child_process_init/i #include "borrowed-spawn.h"' \
    -e '/cmd->pid = fork\(\)/,/atfork_parent/ {
        s/if \(!cmd->pid\)/if (cmd->pid > 0)/
        s/(child_(dup2|close|close_pair|die)\(.*\));/IN_CHILD(\1);/
        s/atfork_parent/spawned: &/
    }' run-command.c

scripts=(git-{filter-branch,merge-octopus,merge-one-file,merge-resolve,sh-i18n,sh-setup,submodule})
WASM_LINK=object make git git-remote-http "${scripts[@]}" CC=wasm-cc AR=wasm-ar CFLAGS='-Os -std=gnu17' \
    CURLDIR="$DEP_curl_objects" CURL_CONFIG="$DEP_curl_objects/bin/curl-config" \
    CURL_LDFLAGS="-lcurl -L$DEP_curl_tls/lib -lmbedtls" \
    ZLIB_PATH="$DEP_compression" CC_LD_DYNPATH=-L prefix=/usr gitexecdir=lib/git-core sysconfdir=/etc \
    uname_{S=Linux,M=wasm64,R=6} DEFAULT_PAGER=cat NO_REGEX=NeedsStartEnd HAVE_SYNC_FILE_RANGE= NEEDS_LIBRT= \
    CSPRNG_METHOD=getrandom NO_{EXPAT,GETTEXT,OPENSSL,PERL,PYTHON,TCLTK,POSIX_GOODIES}=yes
cp git "$OUT/git.o"
cp git-remote-http "$OUT/git-remote-http.o"
mkdir "$OUT/scripts"
cp "${scripts[@]}" "$OUT/scripts"
mkdir -p "$OUT/templates/"{hooks,info}
cp templates/this--description "$OUT/templates/description"
cp templates/info--exclude "$OUT/templates/info/exclude"
