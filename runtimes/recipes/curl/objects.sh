#!/usr/bin/env bash
# libcurl for HTTP alone, and the curl command, compiled but not linked.
# sources: curl
# needs: toolchain musl autoconf compression curl-tls
# shellcheck disable=SC2154 # The builder sets DEP_*.

cd curl || exit
# Its timeouts on look-ups would need threads or longjmp, and a look-up never waits here.
gnu-configure --prefix="$OUT" --with-mbedtls="$DEP_curl_tls" --with-zlib="$DEP_compression" \
    --with-ca-bundle=/etc/ssl/certs/ca-certificates.crt --without-{ca-path,libpsl,brotli,zstd,libidn2,nghttp2} \
    --disable-{shared,docs,manual,threaded-resolver,ntlm,doh,alt-svc,hsts,libcurl-option,websockets,ipfs} \
    --disable-{dict,ftp,gopher,imap,ldap,ldaps,mqtt,pop3,rtsp,smb,smtp,telnet,tftp}
sed -i -E '/define HAVE_(SIGSETJMP|ALARM) /d' lib/curl_config.h
make -C lib install
make -C include install
install -D -m 755 curl-config "$OUT/bin/curl-config"
WASM_LINK=object make -C src curl
cp src/curl "$OUT/curl.o"
