# shellcheck shell=sh
# The first half of every launcher: leaves the command that runs the block in "$@".
#   $1  the language
#   $2  the block's file in the current directory, or nothing if its text comes on standard input
#   $3  the length of that text
#   $4  a private directory for it
# For a block with input, whose standard input follows its text in base64:
#   $5  the length of both
#   $6  the directory to start in
#   $7  how many variables there are; the arguments follow, and then the variables
language=$1 scripts=$4 input=
case $language in
python) script=$scripts/block.py ;;
powershell) script=$scripts/block.ps1 ;;
*) script=$scripts/block.sh ;;
esac
if [ $# -gt 4 ]; then
    input=$scripts/input
    mkdir -p "$scripts" && rm -rf "$input" "$input.text" && head -c "$5" >"$input.text" || exit 126
    tail -c "+$(($3 + 1))" "$input.text" | base64 -d >"$input" || exit 126
fi
if [ -n "$2" ]; then
    script=$PWD/$2
else
    mkdir -p "$scripts" && rm -rf "$script" && head -c "$3" ${input:+"$input.text"} >"$script" || exit 126
fi
shift 4
if [ -n "$input" ]; then
    rm "$input.text"
    case $2 in
    /*) cd "$2" ;;
    *) cd "./$2" ;;
    esac || exit 126
    variables=$3
    shift 3
fi
case $language in
python)
    export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"
    set -- "$(command -v python3 || echo python)" -u "$script" "$@"
    ;;
sh) set -- "$(command -v bash || echo sh)" "$script" "$@" ;;
powershell) set -- pwsh -NoProfile -NonInteractive -File "$script" "$@" ;;
*) set -- "$(command -v bash || echo bash)" "$script" "$@" ;;
esac
if [ -n "$input" ]; then
    # Brings the variables to the front.
    others=$(($# - variables))
    while [ $((others -= 1)) -ge 0 ]; do
        set -- "$@" "$1"
        shift
    done
    # shellcheck disable=SC2016 # the inner shell expands these
    set -- /bin/sh -c 'exec env -- "$@" <"$0"' "$input" "$@"
fi
export PYTHONDONTWRITEBYTECODE=1
if [ -n "${FUMEHOOD_HELPERS-}" ]; then
    export PYTHONPATH="$FUMEHOOD_HELPERS${PYTHONPATH:+:$PYTHONPATH}"
fi
if [ -n "${FUMEHOOD_PACKAGES-}" ]; then
    export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$FUMEHOOD_PACKAGES" PATH="$PATH:$FUMEHOOD_PACKAGES/bin"
fi
