# shellcheck shell=sh
# Starts a session's blocks, one at a time, and ends every process of their user after each.
#
# It runs as that user, from a copy of the shell that the user cannot read. Linux then hides its memory and its open
# files, so a block cannot change what it does.
#
# Its first line of input is a password. A request is that password, a mark, and a number of arguments, each of which is
# a number of lines and then those lines. When the command has ended, the mark goes to both streams with its status.
# The names here are long because they share their place with the block's variables.
# shellcheck disable=SC3067 # every sh in use has -O
[ -e /proc/$$/mem ] && [ ! -O /proc/$$/mem ] || exit
# The shell's own remarks, such as "Killed", are not the block's output.
exec 3>&2 2>/dev/null

# What another process of the same user can change, and later blocks would inherit.
fumehood_look() {
    # shellcheck disable=SC2086 # the fields are to be split
    read -r fumehood_line </proc/$$/stat && set -- $fumehood_line
    fumehood_settings="${19} ${41}"
    for fumehood_file in limits status; do
        while read -r fumehood_line; do
            case $fumehood_line in Max* | Cpus_allowed:*) fumehood_settings=$fumehood_settings$fumehood_line ;; esac
        done </proc/$$/$fumehood_file
    done
}
fumehood_look
fumehood_at_first=$fumehood_settings

read -r fumehood_password
echo ready

while read -r fumehood_line; do
    # This skips whatever an earlier command left unread.
    [ "$fumehood_line" = "$fumehood_password" ] || continue
    read -r fumehood_mark fumehood_arguments
    set --
    while [ $# -lt "$fumehood_arguments" ]; do
        read -r fumehood_lines && IFS= read -r fumehood_argument || exit
        while [ $((fumehood_lines -= 1)) -gt 0 ]; do
            IFS= read -r fumehood_line || exit
            fumehood_argument="$fumehood_argument
$fumehood_line"
        done
        set -- "$@" "$fumehood_argument"
    done
    (exec "$@" 2>&3 3>&-)
    fumehood_status=$?
    kill -s KILL -- -1
    fumehood_look
    [ "$fumehood_settings" = "$fumehood_at_first" ] || exit "$fumehood_status"
    printf '\377%s%03d' "$fumehood_mark" "$fumehood_status"
    printf '\377%s%03d' "$fumehood_mark" "$fumehood_status" >&3
done
