# Queue, follow and stop a user's own Slurm job. scheduler.py says what each function does.

launcher=squeue

queue() { # FOLDER OPTION...
    local folder=$1 said
    shift
    find_slurm
    said=$(sbatch --parsable "$@" --job-name="${folder##*/}" --chdir="$PWD" --no-requeue \
        --output="${folder//%/%%}/output.log" --error="${folder//%/%%}/errors.log" \
        "$folder/run.sh" "$folder" 2>&1) || fail refused "$said"
    said=${said##*$'\n'}
    echo "${said%;*}"
}

job_state() { # JOB
    local said state since stage
    find_slurm
    said=$(SLURM_TIME_FORMAT=%s squeue -h --all --states=all -r -j "$1" -o '%T %S' 2>&1) ||
        { [[ $said == *"Invalid job id"* ]] && said=; } || fail busy "$said"
    while read -r state since; do
        case $state in
        "" | *[![:upper:]_]*) continue ;; # a warning
        PENDING) stage=waiting since= ;;
        CONFIGURING | SUSPENDED | REQUEUED) stage=waiting ;;
        PREEMPTED) stage=preempted ;;
        COMPLETED) stage=completed ;;
        FAILED | CANCELLED | TIMEOUT | NODE_FAIL | BOOT_FAIL | DEADLINE | OUT_OF_MEMORY) stage=failed ;;
        *) stage=running ;;
        esac
        echo "$stage $state $since"
    done <<<"$said"
}

signal_job() { # JOB SIGNAL: to its steps, or if it has none to its script and the script's children
    local whom=--full
    find_slurm
    squeue -h -s -j "$1" -o %i | grep -q '\.[0-9]' && whom=--quiet
    cancel_job "$1" "$whom" --signal="$2"
}

cancel_job() { # JOB OPTION...
    local said
    find_slurm
    said=$(scancel "${@:2}" "$1" 2>&1) || fail stop "$said"
}
