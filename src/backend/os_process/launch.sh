# shellcheck shell=sh
# The first half of every launcher: leaves the command that runs the block in "$@".
#   $1  the language
#   $2  the block's file in the current directory, or nothing if its text comes on standard input
#   $3  the length of that text
#   $4  a private directory for it
scripts=$4
case $1 in
python) script=$scripts/block.py ;;
powershell) script=$scripts/block.ps1 ;;
*) script=$scripts/block.sh ;;
esac
if [ -n "$2" ]; then
    script=$PWD/$2
else
    mkdir -p "$scripts" && rm -rf "$script" && head -c "$3" >"$script" || exit 126
fi
case $1 in
python)
    export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"
    set -- "$(command -v python3 || echo python)" -u "$script"
    ;;
sh) set -- "$(command -v bash || echo sh)" "$script" ;;
powershell) set -- pwsh -NoProfile -NonInteractive -File "$script" ;;
*) set -- bash "$script" ;;
esac
export PYTHONDONTWRITEBYTECODE=1
if [ -n "${FUMEHOOD_HELPERS-}" ]; then
    export PYTHONPATH="$FUMEHOOD_HELPERS${PYTHONPATH:+:$PYTHONPATH}"
fi
if [ -n "${FUMEHOOD_PACKAGES-}" ]; then
    export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$FUMEHOOD_PACKAGES" PATH="$PATH:$FUMEHOOD_PACKAGES/bin"
fi
