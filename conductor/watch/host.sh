# What a watcher asks of a site's host. Unlike a lease, it leaves all as it is when its link ends.
# Each request is a line that calls one of these. The answer is its output in base64, and its status.
# A scheduler's BATCH_SOURCES add the functions for its jobs.

fail() { # KIND MESSAGE
    printf '%s\n%s' "$1" "$2"
    exit 1
}

enter() { # FOLDER
    local folder=$1
    [[ $folder == "~" || $folder == "~/"* ]] && folder=$HOME${folder:1}
    CDPATH= cd -- "$folder" 2>/dev/null || fail place "$folder"
}

look_at() { # PATH OFFSET COUNT
    [[ -e $1 ]] || return 0
    [[ -f $1 && -r $1 ]] || fail file "it is not a plain file, or is closed to you"
    {
        stat -L -c '%i %s %.9Y' /dev/stdin &&
            dd iflag=skip_bytes,count_bytes skip="$2" count="$3" bs=64K status=none
    } <"$1"
}

renamed() { # PATH INODE
    find "$(realpath -m -- "$1/..")" -maxdepth 1 -type f -inum "$2" -printf %p -quit 2>/dev/null
    return 0
}

create() { # PATH
    local said
    said=$(touch -- "$1" 2>&1) || fail stop "$said"
}

locate() { # NAME WORKDIR_PIECE...
    expand_workdir "${@:2}"
    local folder=${workdir#"~/"}
    [[ $folder == "~" ]] && folder=$HOME
    [[ $folder == /* ]] || folder=$HOME/$folder
    printf %s "$folder/$1"
}

prepare() { # FOLDER SCRIPT
    local said
    said=$({ mkdir -p -- "$1" && printf '#!%s\n%s' "$BASH" "$2" >"$1/run.sh"; } 2>&1) ||
        fail folder "$said"
}

detach() { # FOLDER: prints the id of its process group
    set -m
    "$BASH" "$1/run.sh" "$1" </dev/null >"$1/output.log" 2>"$1/errors.log" &
    echo $!
}

is_alive() { # GROUP: whether any of it is more than a zombie
    local stat state group
    kill -0 -- "-$1" 2>/dev/null || return 0
    for stat in /proc/"$1"/stat /proc/[0-9]*/stat; do
        read -r stat 2>/dev/null <"$stat" || continue
        read -r state _ group _ <<<"${stat##*) }"
        [[ $group == "$1" && $state != Z ]] && echo yes && break
    done
    return 0
}

signal_group() { # GROUP SIGNAL
    kill -s "$2" -- "-$1" 2>/dev/null && echo sent
    return 0
}

answer() {
    local request
    while IFS= read -r request; do
        (eval "$request") </dev/null | base64 -w0
        echo " ${PIPESTATUS[0]}"
    done
}
