# Hold one Slurm job, known by its name, for as long as our input lasts.
# srun.sh and sbatch.sh supply `launcher`, `try_options`, `submit`, `forward` and `last_words`.

job=$name helpers=() stage=queued to_node=

find_slurm() {
    if ! hash "$launcher" 2>/dev/null; then # a command over SSH gets no login shell
        export PATH SLURM_CONF
        eval "$(bash -lc 'declare -p PATH SLURM_CONF >&3' 3>&1 </dev/null >/dev/null 2>&1 |
            while read -r _ _ assignment; do printf '%s\n' "$assignment"; done)"
    fi
    local said
    said=$(hash "$launcher" squeue scancel 2>&1) || fail missing "$said"
    # These would hide our job from us, or make it a step of the job that we may be inside.
    unset "${!SQUEUE_@}" "${!SCANCEL_@}"
    if [[ ${SLURM_JOB_ID-} ]]; then
        for said in "${!SLURM_@}"; do [[ $said == SLURM_CONF* ]] || unset "$said"; done
    fi
}

look() { # [OPTION]: sets id, state and reason, which are empty once the job has left the queue
    local answer
    answer=$(squeue -h --all -u "$UID" -n "$job" -o '%i %T %r' "$@" </dev/null) || return 1
    read -r id state reason <<<"$answer"
    return 0
}

await_leaving() { # PAUSE...
    local pause
    for pause; do
        look && [[ -z $id ]] && return 0
        sleep "$pause"
    done
    look && [[ -z $id ]]
}

report_end() { # [DETAIL]
    await_leaving 0.05 0.1 0.2 0.5 1 1
    look --states=all
    # Short enough that `fail`, which keeps the end of a message, keeps the state too.
    fail ended "${state:-gone from the queue}"$'\n'"$(printf %s "${1-}" | tail -c 1900)"
}

helper() { # COMMAND...: in a process group of its own. When it ends, so do we.
    set -m
    { ("$@"); kill $$; } 2>/dev/null &
    set +m
    helpers+=("-$!")
}

pulse() {
    while kill -0 $$ && echo "<alive>"; do sleep "$((silence * 250))e-3"; done
}

follow() { # ever more seldom: centres ask that their controller be left in peace
    local pause=100 seen=
    while kill -0 $$; do
        if look; then
            [[ $id ]] && seen=1 && echo "<queued $id ${reason//[<>]/}>"
            [[ -z $id && ($seen || $launcher == sbatch) ]] && report_end "$(last_words)"
        fi
        sleep "${pause}e-3"
        pause=$((pause < 10000 ? pause * 3 / 2 : pause))
    done
}

dismiss() {
    local said
    [[ $stage == running ]] && await_leaving 0.05 0.1 0.2 0.5 && return 0
    said=$(scancel -u "$UID" -n "$job" 2>&1 </dev/null) || fail left "$said"
    await_leaving 0.05 0.1 0.2 0.5 1 1 1 # a job that is completing needs no more from us
    return 0
}

leave() {
    trap '' HUP INT PIPE TERM
    kill -- "${helpers[@]}" 2>/dev/null
    [[ $to_node ]] && exec {to_node}>&-
    [[ $stage == abandoned || $stage == cancelled ]] && is_taken && exit
    [[ $stage == abandoned ]] && keep_place && exit
    (dismiss)
    local code=$?
    tidy
    rm -rf -- "${workdir:?}/${name:?}" # the agent's, in case Slurm gave it no time
    exit "$code"
}

serve() {
    local line
    enter_workdir
    find_slurm
    # Not before the holder is listening, or it could not cancel what we submit.
    read -r -t "$silence" line && [[ -z $line ]] || exit
    printf -v greeting 'workdir=%q silence=%q\n%s' "$workdir" "$silence" "$greeting"
    trap leave EXIT
    trap exit HUP INT PIPE TERM
    helper pulse </dev/null
    submit
    helper follow </dev/null
    stage=abandoned
    while read -r -t "$silence" line || exit; do
        [[ $line ]] && break
        renew_claim
    done
    stage=cancelled
    [[ $line == cancel ]] && exit
    if ! attach; then
        is_taken && fail ended "taken over by another run"
        report_end "$(last_words)"
    fi
    stage=running
    helper forward "$line" <&0
    wait $!
}

# A place in the queue that ends with us needs no claim.
renew_claim() { :; }
attach() { :; }
is_taken() { false; }
keep_place() { false; }
tidy() { :; }

check() {
    local said
    check_host
    find_slurm
    said=$(try_options 2>&1 </dev/null) || fail refused "$said"
}
