# shellcheck shell=sh
# Writes the helper modules afresh. The arguments: a directory, pairs of a file name and a piece of its text,
# `--`, and any command to run afterwards.
export FUMEHOOD_HELPERS="$1"
shift
rm -rf "$FUMEHOOD_HELPERS" && mkdir -p "$FUMEHOOD_HELPERS" || exit 126
while [ "$1" != -- ]; do
    printf %s "$2" >>"$FUMEHOOD_HELPERS/$1" || exit 126
    shift 2
done
shift
chmod 444 "$FUMEHOOD_HELPERS"/* && chmod 755 "$FUMEHOOD_HELPERS" || exit 126
exec "$@"
