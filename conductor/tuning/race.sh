# Runs the laps of a race in turn. Each argument is LANE:THREADS:CASE, and each lane is a folder.
# A lane that fails is run no more. The kernel's own counts of processor time go before and after.
counts() { grep '^cpu[0-9]' /proc/stat; echo "own $(sed 's/.*) //' /proc/$$/stat)"; }

sed -n 's/^Cpus_allowed_list:[[:space:]]*//p' /proc/self/status >cpus.txt
counts >before.txt
for lap in "$@"; do
    IFS=: read -r lane threads input <<<"$lap"
    cd "$lane" || exit
    if [ ! -e failed.txt ]; then
        [ -e case.bin ] || ln -s "../$input" case.bin
        if OMP_NUM_THREADS=$threads bash run.sh >said.txt 2>&1; then
            cat run.json >>laps.json
            [ -e state.txt ] || cksum <states.bin >state.txt
        else
            echo "exit code $?: $(head -n 1 said.txt)" >failed.txt
        fi
        rm -f states.bin
    fi
    cd ..
done
counts >after.txt
