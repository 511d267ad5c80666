#!/usr/bin/env bash
# wget: its everyday flags, over curl. GNU Wget would need OpenSSL or GnuTLS.
# files: recipes/wget/wget.py
# guest: shell 30

install -D -m 755 "$RUNTIMES/recipes/wget/wget.py" "$OUT/root/usr/bin/wget"
