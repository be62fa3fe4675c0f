# What every scheduler needs on the host, and how to serve without one.

export LC_ALL=C
unset CDPATH

fail() { # KIND MESSAGE
    echo "<failed $1 $(printf %s "$2" | tail -c 2000 | base64 -w0)>"
    exit 1
}

enter_workdir() {
    local said
    expand_workdir "${workdir_pieces[@]}"
    case $workdir in
    "") workdir=${TMPDIR:-/tmp} ;;
    "~" | "~/"*) workdir=$HOME${workdir:1} ;;
    esac
    said=$(mkdir -p -- "$workdir" 2>&1 && cd -P -- "$workdir" 2>&1) || fail folder "$said"
    cd -P -- "$workdir" && workdir=$PWD
}

check_host() {
    local said
    ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 402)) ||
        fail shell "bash is $BASH_VERSION, and 4.2 or newer is needed"
    said=$(hash base64 cat chmod env head mv nproc realpath rm sha256sum stat tail tr uname 2>&1) ||
        fail shell "$said"
    [[ -r /proc/self/stat ]] || fail shell "there is no /proc: jobs run on Linux only"
    enter_workdir
    said=$({ printf '%16384s' '' | cat >"$name"; } 2>&1)
    rm -f -- "$name"
    [[ -z $said ]] || fail folder "$said"
}

check() {
    check_host
}

withdraw() { :; } # cancels the places in a queue that lost links have left

serve() {
    enter_workdir
    eval "$greeting"
}
