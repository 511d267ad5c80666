# shellcheck shell=sh
# Reads or writes one file of a session's container, as the user of its blocks.
#   $1  empty, or a directory by which to recognise the frozen container whose processes this one can see
#   $2  the file's absolute path
#   read START END             prints the file's length on a line, and then those bytes of it
#   write LENGTH DIRECTORY...  stores standard input, if the file is on the file system of one of the directories
fail() {
    echo "$1" >&2
    exit 1
}

root=
if [ -n "$1" ]; then
    for process in /proc/[0-9]*; do
        [ -d "$process/root$1" ] && root=$process/root && break
    done
    [ -n "$root" ] || fail "the files of the frozen container cannot be reached"
fi

file=$root$2 links=0
while [ -L "$file" ]; do
    [ $((links += 1)) -le 40 ] || fail "Too many levels of symbolic links"
    target=$(readlink "$file") || exit
    case $target in
    /*) file=$root$target ;;
    *) file=${file%/*}/$target ;;
    esac
done
[ ! -e "$file" ] || [ -f "$file" ] || fail "it is not a regular file"

if [ "$3" = read ]; then
    [ -e "$file" ] || fail "No such file or directory"
    [ -r "$file" ] || fail "Permission denied"
    size=$(stat -c %s "$file") || exit
    echo "$size"
    count=$((($5 < size ? $5 : size) - $4))
    [ "$count" -le 0 ] || tail -c "+$(($4 + 1))" "$file" | head -c "$count"
    exit
fi

length=$4
shift 4
parent=${file%/*}
existing=$parent
while [ ! -e "$existing/" ]; do existing=${existing%/*}; done
case ${parent#"$existing"}/ in */../*) fail "No such file or directory" ;; esac
# The operator's writable mounts are the host's files, which only an approved block may change.
device=$(stat -c %d "$existing/") || exit
own=
for directory; do
    [ "$(stat -c %d "$root$directory/")" = "$device" ] && own=yes
done
[ -n "$own" ] || fail "outside the work directory, a container takes uploads only in $*"
[ ! -e "$file" ] || [ -w "$file" ] || fail "Permission denied"

draft=$parent/.fumehood-upload
trap 'rm -f "$draft"' EXIT
mkdir -p "$parent" && rm -f "$draft" && head -c "$length" >"$draft" || exit
[ "$(stat -c %s "$draft")" = "$length" ] || fail "the upload was cut short"
[ ! -e "$file" ] || chmod "$(stat -c %a "$file")" "$draft" || exit
mv -f "$draft" "$file"
