# Slurm by sbatch: the streams go through files in the folder $job.queue.
#
# While the job is queued, a file there holds its id. Its name is CLAIM.free, or else
# CLAIM.held.OWNER.PID@HOST while a lease lives. Taking the job over is renaming that file, which
# only one can do.

launcher=sbatch box= record= log=

try_options() { sbatch --test-only "${options[@]}" --wrap=true; }

was_killed() { # RECORD: its holder was on this host, and had no time to set it free
    [[ $1 =~ \.([0-9]+)@(.*)$ && ${BASH_REMATCH[2]} == "$HOSTNAME" ]] &&
        ! kill -0 "${BASH_REMATCH[1]}"
}

take_over() {
    local found now
    for found in wp-*.queue/"$claim".*; do
        [[ -O $found ]] || continue
        if [[ $found != *.free && $found != *.held."$owner".* ]] && ! was_killed "$found"; then
            # Its holder's host may have gone down. The file system's clock is the one to ask.
            touch -- "${found%/*}/now" && now=$(stat -c %Y -- "${found%/*}/now") || continue
            ((now - $(stat -c %Y -- "$found" || echo "$now") > 3 * silence)) || continue
        fi
        box=$workdir/${found%/*} record=$box/$claim.held.$owner.$$@$HOSTNAME
        touch -c -- "$found" && mv -- "$found" "$record" || continue
        job=${found%.queue/*}
        if look && [[ -z $id ]]; then rm -rf -- "$box"; else return 0; fi
    done 2>/dev/null
    job=$name box= record=
    return 1
}

batch_script() {
    printf '#!%s\nexport LC_ALL=C\nbox=%q greeting=%q\n' "$BASH" "$box" "$greeting"
    declare -f send receive on_the_node
    echo on_the_node
}

on_the_node() {
    local said
    exec 2<>"$box/log" || exit
    trap : TERM # the agent needs a moment to clean up
    said=$(
        trap : TERM
        exec < <(receive "$box/in")
        receiver=$!
        "$BASH" -c "$greeting" | { send "$box/out"; kill "$receiver"; }
    )
    echo "$said" >&2
    exec 2>/dev/null # NFS cannot remove a folder in which a file is open
    rm -rf -- "$box"
}

make_box() { # The log starts as nulls to write over, so that a full disk can be complained of.
    mkdir -m 700 -- "$box" && touch -- "$box"/{in,out}.{0,1} &&
        printf '\0%.0s' {1..4096} >"$box/log"
}

submit() {
    local said
    if ! { [[ $claim ]] && take_over; }; then
        box=$workdir/$job.queue record=$workdir/$job.queue/$claim.held.$owner.$$@$HOSTNAME
        said=$(make_box 2>&1) || fail folder "$said"
        said=$(batch_script | sbatch --parsable "${options[@]}" --job-name="$job" 2>&1) ||
            fail refused "$said"
        said=${said##*$'\n'}
        echo "<queued ${said%;*} None>"
        said=$({ echo "${said%;*}" >"$record"; } 2>&1) || fail folder "$said"
    fi
    exec {log}<"$box/log"
    helper listen </dev/null
}

listen() {
    receive "$box/out"
    report_end "$(last_words)"
}

# Opened anew, though its name may be gone: the helpers share `log`, and with it one place in the
# file, and the first to read it is not always the first to report.
last_words() { tr -d '\0' <"/proc/$BASHPID/fd/$log"; }

renew_claim() { touch -c -- "$record"; }

forward() { # FIRST_LINE
    local said
    said=$({ echo "$1" >>"$box/in.0"; } 2>&1 && send "$box/in") && return 0
    [[ $said == *"No space"* || $said == *quota* ]] && fail folder "$said"
    [[ $said == *"No such file"* ]] && said= # the node removes the box as it ends
    report_end "$(last_words; echo "$said")"
}

attach() { rm -- "$record"; }

is_taken() { [[ -d $box && ! -e $record ]]; }

keep_place() {
    look && [[ -z $id ]] && return 1
    [[ $claim ]] && mv -- "$record" "$box/$claim.free"
}

tidy() {
    [[ ${log-} ]] && exec {log}<&-
    rm -rf -- "${workdir:?}/${job:?}.queue"
}

withdraw() {
    local found
    enter_workdir
    find_slurm
    for found in wp-*.queue/"$claim".{free,held."$owner".*}; do
        [[ -O $found ]] && mv -- "$found" "${found%/*}/withdrawn" || continue
        job=${found%.queue/*}
        dismiss
        tidy
    done
}
