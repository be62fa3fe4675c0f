# The agent: keeps the folders of a lease's jobs, and runs their commands. It decides nothing.
#
# A request is a line with its length, then that many bytes of quoted words; an empty line is a
# pulse. Each request gets one line in reply, in order: its output, then `!` and the complaint in
# base64 if it failed. An event, `<words>` and a newline, is one write and may land anywhere.

root=$workdir/$name
set -o pipefail

encode() { base64 -w0; }

describe() {
    local path line
    mkdir -p -- "$workdir" && mkdir -m 700 -- "$root" "$root"/{jobs,logs,setups} || return 1
    {
        printf '%s\0' "$root" "$HOSTNAME" "$(uname -m)" "$(type -P bwrap)"
        printf '%s\0' "$(unset OMP_NUM_THREADS OMP_THREAD_LIMIT; nproc)"
        printf '%s\0' "$(getconf PAGESIZE 2>/dev/null)" "$(compgen -G "$1")"
        while read -r line && [[ $line ]]; do printf '%s\n' "$line"; done </proc/cpuinfo
        for path in "${@:2}"; do
            if [[ -L $path ]]; then
                printf '\0%s' --symlink "$(readlink -- "$path")" "$path"
            elif [[ -d $path ]]; then
                printf '\0%s' --ro-bind "$path" "$path"
            fi
        done
    } | encode
}

variables() { env -0 | encode; }

resolve() { realpath -mz -- "$@" | encode; }

make_folders() { mkdir -m 700 -- "$1" && { (($# == 1)) || mkdir -p -- "${@:2}"; }; }

put() { # PATH SIZE: the bytes that follow are consumed, whatever goes wrong
    local sink=/dev/null code=1
    true >>"$1" && sink=$1 code=0
    (($2 == 0)) || dd bs="$2" count=1 iflag=fullblock status=none >>"$sink" || code=1
    return "$code"
}

allow() { chmod 700 -- "$@"; }

is_inside() { # FOLDER NAME: a plain file, and not by a link out of the folder
    local path=$1/$2
    [[ -f $path ]] || return 1
    while [[ $path != "$1" && ! -L $path ]]; do path=${path%/*}; done
    [[ $path == "$1" || $(realpath -- "$1/$2") == "$(realpath -- "$1")"/* ]]
}

digests() { # FOLDER NAME...
    local each sum
    for each in "${@:2}"; do
        sum=absent
        if is_inside "$1" "$each"; then sum=$(sha256sum <"$1/$each") || return 1; fi
        printf '%s ' "${sum%% *}"
    done
}

get() { # FOLDER NAME OFFSET COUNT
    is_inside "$1" "$2" || return 0
    dd if="$1/$2" bs=64K iflag=skip_bytes,count_bytes skip="$3" count="$4" status=none | encode
}

excerpt() { # LOG KEPT: its size, its head and its tail
    local log=$root/logs/$1 size
    size=$(stat -c %s -- "$log") || return 1
    printf '%s ' "$size"
    if ((size > 2 * $2)); then
        { head -c "$2" -- "$log" && tail -c "$2" -- "$log"; } | encode
    else
        encode <"$log"
    fi
}

remove() { # PATH...: even where a job has taken away permissions
    rm -rf -- "$@" 2>/dev/null && return 0
    chmod -R u+rwx -- "$@" 2>/dev/null
    pause 0.1 # a supervisor may be writing its last
    rm -rf -- "$@"
}

weigh() { # KEY FOLDER PAGES LEADER
    until pause 0.1; do
        look "$2" "$4"
        ((${#living[@]})) || return 1
        ((pages > $3)) && echo "<heavy $1>" && kill -KILL -- "-$4" "$4" && return 0
    done
}

# A command's complaint of a full disk must not itself be lost to it: there may be room again by
# the time that we look. So its log starts as a block of nulls, which it writes over.
reserve() { printf '\0%.0s' {1..4096} >"$1"; }

has_room() { # LOG: a write shows a quota too, which the file system's own count does not
    printf '%16384s' '' >"$1.room" && true >"$1.room" >>"$1.out" >>"$1.err"
}

supervise() { # KEY FOLDER PAGES VARIABLE=VALUE... PROGRAM ARGUMENT...
    local log=$root/logs/$1 leader ending=exited code scales written=- trouble=
    reserve "$log.err" || ending=cramped
    note_strangers
    set -m
    (cd -- "$2" && exec env -i "${@:4}") >"$log.out" 2<>"$log.err" {never}>&- &
    leader=$!
    set +m
    echo "$leader" >"$log.group" # for `clear_out`, should we be killed along with the leader
    weigh "$1" "$2" "$3" "$leader" &
    scales=$!
    echo "<begun $1 $leader $BASHPID>"
    wait "$leader"
    code=$?
    kill -KILL -- "$scales" "-$leader"
    true >"$log.group"
    [[ -s $log.out ]] && written+=o
    read -r -N 1 _ <"$log.err" && written+=e # which passes over nulls
    if ! slay "$2" "$leader"; then
        ending=stuck trouble=$(echo "${living[@]}" | encode)
    elif [[ $ending == cramped ]] || ! has_room "$log"; then
        ending=cramped trouble=$(has_room "$log" 2>&1 | encode)
    fi
    echo "<ended $1 $ending $code $written $trouble>"
}

stop() { # LEADER SUPERVISOR: unless it has ended, and its number has gone to another
    local stat fields
    read -r -d '' stat <"/proc/$1/stat"
    fields=(${stat##*) })
    [[ ${fields[1]-} == "$2" ]] && kill -KILL -- "-$1" "$1"
} 2>/dev/null

clear_out() {
    local record leader
    for record in "$root"/logs/*.group; do
        read -r leader <"$record" && kill -KILL -- "-$leader"
    done 2>/dev/null
    strangers=()
    slay "$root" || echo "processes ${living[*]} are still there after SIGKILL" >&2
    remove "$root" && ((${#living[@]} == 0))
}

guard() { # for when the agent is killed outright, or its holder falls silent
    local word
    trap '' HUP INT PIPE TERM
    while read -r -t "$silence" word; do [[ $word == dismissed ]] && return 0; done
    clear_out # first, since a scheduler kills all that is left when the agent ends
    strangers=()
    slay "$root" $$
    remove "$root"
}

exec {beat}> >(set -m; guard <&0 &)
trap 'trap "" HUP INT PIPE TERM; clear_out; echo dismissed >&"$beat"' EXIT
trap exit HUP INT PIPE TERM

while read -r size; do
    echo >&"$beat"
    [[ $size ]] || { echo "<pulse>"; continue; }
    read -r -N "$size" request || break
    eval "set -- $request"
    case $1 in
    # If a supervisor is killed, nobody is left to report its command's end: give up the link.
    supervise) { ("$@") || kill $$; } </dev/null 2>/dev/null {beat}>&- & ;;
    stop) "$@" ;;
    exit) break ;;
    *) { said=$("$@" 2>&1 >&3); } 3>&1 || printf '!%s' "$(printf %s "$said" | encode)" ;;
    esac
    echo
done
