#!/usr/bin/env bash
# Mbed TLS, with only what it takes to speak to the host's gateway.
# sources: mbedtls
# needs: toolchain musl
# files: recipes/curl/tls.h

cd mbedtls || exit
cp "$RUNTIMES/recipes/curl/tls.h" include/mbedtls/mbedtls_config.h
mkdir "$OUT/include" "$OUT/lib"
cp -R include/{mbedtls,psa} "$OUT/include"
cd library || exit
wasm-cc -Os -I../include -c aes.c asn1{parse,write}.c base64.c bignum{,_core}.c chacha{20,poly}.c cipher{,_wrap}.c \
    constant_time.c ctr_drbg.c ec{dh,dsa,p,p_curves}.c entropy{,_poll}.c error.c md{,5}.c oid.c pem.c \
    pk{,_ecc,_wrap,parse,write}.c platform_util.c sha256.c ssl_{ciphersuites,client,msg,tls,tls12_client}.c version.c \
    x509{,_crt}.c
wasm-cc -O2 -I../include -c chacha20.c poly1305.c
wasm-ar rcs "$OUT/lib/libmbedtls.a" ./*.o
wasm-ar rcs "$OUT/lib/libmbedx509.a"
wasm-ar rcs "$OUT/lib/libmbedcrypto.a"
