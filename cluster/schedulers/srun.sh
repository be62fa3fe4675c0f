# Slurm by srun, which carries the streams itself. Its place in the queue ends with it.

launcher=srun srun_group=

try_options() { srun --test-only "${options[@]}" true; }

launch() {
    local said
    { said=$(srun "${options[@]}" --job-name="$job" --mpi=none "$BASH" -c "$greeting" 2>&1 >&3); } 3>&1
    look --states=all && [[ -z $id ]] && fail refused "$said"
    report_end "$said"
}

last_words() { sleep 5; } # `launch` has them, and reports meanwhile unless srun hangs

submit() {
    # Not a helper: a signal would make srun kill the agent before it has cleaned up.
    set -m
    { coproc node { (launch) >&4 2>/dev/null; kill $$; }; } 4>&1
    set +m
    srun_group=$!
    exec {to_node}>&"${node[1]}"-
}

forward() { # FIRST_LINE
    echo "$1" >&"$to_node" && cat >&"$to_node"
    (($? != 141)) || sleep "$silence" # srun has gone, and `launch` is about to say why
}

tidy() { [[ $srun_group ]] && kill -KILL -- "-$srun_group"; } 2>/dev/null # if its node hangs
