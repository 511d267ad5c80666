# shellcheck shell=bash
# A kept shell in an unchanged bash. It reads each block's path, sources it, and answers with its exit code.
#   $1 to $5  the descriptors of the paths, the codes, the blocks' standard output and standard error, and this script
#
# Nothing can stop bash from exiting once a block has told it to. So its EXIT trap replaces it with a new bash, which
# finds the old one's state on standard input. Background jobs go on, but the new bash has not heard of them.
__fumehood_descriptors=("$@")
set --
shopt -s expand_aliases

# The braces keep these commands out of the trace of `set -x`.
# shellcheck disable=SC2016 # expanded when it runs
__fumehood_on_exit='{ __fumehood_code=$? __fumehood_options=$-; set +eux; } 2>/dev/null; __fumehood_start_again'

# A block that exits in a function leaves that function's variables in view. This marks the global one, and unsets the
# others until the mark shows.
__fumehood_uncover_global() {
    declare -gt "$1"
    for _ in "${FUNCNAME[@]}"; do
        [[ -R $1 || ${!1@a} == *t* ]] || unset -v "$1"
    done
    declare -g +t "$1"
} 2>/dev/null

__fumehood_state() {
    IFS=$'\n'
    for __fumehood_name in $(compgen -v); do
        case $__fumehood_name in
        _ | BASH* | EPOCH* | FUNCNAME | IFS | LINENO | PIPESTATUS | PPID | *RANDOM | SHELLOPTS | *UID) ;;
        *)
            __fumehood_uncover_global "$__fumehood_name"
            declare -p "$__fumehood_name"
            ;;
        esac
    done
    shopt -p
    declare -f
    alias -p
    umask -p
    builtin trap -p
    set +o
}

__fumehood_run_exit_trap() {
    __fumehood_command=${__fumehood_exit_trap-} __fumehood_exit_trap=
    __fumehood_with_code "$__fumehood_code"
    eval "$__fumehood_command"
}

__fumehood_start_again() {
    # An exit from within an EXIT trap would be final.
    # shellcheck disable=SC2317,SC2329 # the block's trap may call it
    exit() {
        __fumehood_code=${1-$__fumehood_code}
        __fumehood_start_again
    }
    [[ ! ${__fumehood_exit_trap-} ]] || __fumehood_run_exit_trap
    unset -f exit
    exec "$BASH" "/dev/fd/${__fumehood_descriptors[4]}" "${__fumehood_descriptors[@]}" <<<"$(__fumehood_state)"
}

# A block's EXIT trap is put aside for the end of the block, since it would take the place of ours.
trap() {
    local -
    { set +x; } 2>/dev/null
    # shellcheck disable=SC2064 # the caller's words
    builtin trap "$@" || return
    # A RETURN trap is meant for the caller. When this function returns, it is only set.
    [[ ${*: -1} != RETURN ]] || builtin trap -- "builtin $(builtin trap -p RETURN)" RETURN
    [[ $BASHPID == "$$" ]] || return 0
    eval "set -- $(builtin trap -p EXIT)"
    [[ ${3-} == "$__fumehood_on_exit" ]] || __fumehood_exit_trap=${3-}
    builtin trap -- "$__fumehood_on_exit" EXIT
}

__fumehood_with_code() {
    return "$1"
}

# shellcheck source=/dev/null
source /dev/stdin 2>/dev/null
builtin trap -- "$__fumehood_on_exit" EXIT
builtin trap 'exit 130' INT

while :; do
    [[ ! ${__fumehood_exit_trap-} ]] || __fumehood_run_exit_trap
    builtin trap - ERR
    exec </dev/null 1>&"${__fumehood_descriptors[2]}" 2>&"${__fumehood_descriptors[3]}"
    [[ ! ${__fumehood_code-} ]] || builtin echo "$__fumehood_code" >&"${__fumehood_descriptors[1]}"

    IFS= builtin read -r -d '' -u "${__fumehood_descriptors[0]}" BASH_ARGV0 || kill -KILL $$
    [[ ${__fumehood_options-} != *x* ]] || set -x
    # shellcheck source=/dev/null
    builtin source "$0"
    { __fumehood_code=$? __fumehood_options=$-; set +eux; } 2>/dev/null
done
