#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=packaging/build.sh
source "$(dirname "$0")/../../packaging/build.sh"

known=("$top"/test/fuzz/inputs/*.txt)
known=("${known[@]##*/}")
known=("${known[@]%.txt}")
if [[ ${1-} == -h || ${1-} == --help ]]; then
    cat <<TEXT
Usage: $0 [SECONDS] [TARGET...]

Runs each target under libFuzzer, ASan and UBSan, for 600 seconds unless told otherwise. What a run has learnt stays
in the build folder for the next. The targets: ${known[*]}

  MILLRACE_FUZZ_JOBS    in the environment: how many run at once (default: one for each CPU)
TEXT
    exit
fi
seconds=600
if [[ ${1-} =~ ^[1-9][0-9]*$ ]]; then seconds=$1 && shift; fi
(($#)) || set -- "${known[@]}"
for target; do
    [[ " ${known[*]} " == *" $target "* ]] || fail "there is no target '$target'; choose from ${known[*]}"
done

install_packages build test lint
build=$build-fuzz
CC=clang CXX=clang++ configure -Dtests=true -Db_sanitize=address,undefined -Db_lundef=false -Dbuildtype=plain \
    '-Dcpp_args=-O1 -gline-tables-only -fsanitize=fuzzer-no-link -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS'
ninja -C "$build" test/fuzz/fuzzer

# fuzz FUZZER SECONDS TARGET
fuzz() {
    local folder=${1%/*}/$3 run=("$1" "--target=$3") TIMEFORMAT='%0U %0S' status=0 user system
    mkdir -p "$folder/corpus"
    "${run[@]}" "--prepare=$folder" || return
    { time "${run[@]}" "-max_total_time=$2" -timeout=20 -malloc_limit_mb=256 -max_len=2048 -len_control=20 \
        -close_fd_mask=1 "-dict=$folder/dictionary" "-artifact_prefix=$folder/" "$folder/corpus" \
        </dev/null &>"$folder/log"; } 2>"$folder/time" || status=1
    if ((status != 0)); then
        grep -av '^#[0-9]' "$folder/log" | tail -n 60
        echo "$3 failed: see $folder/log, mend the cause, and add the input to test/fuzz/inputs/$3.txt"
        return 1
    fi
    read -r user system <"$folder/time"
    awk -v target="$3" -v cpu=$((user + system)) \
        '$2 == "DONE" { printf "%-12s %10d inputs %5d edges %4d s of CPU\n", target, substr($1, 2), $4, cpu }' "$folder/log"
}
export -f fuzz
printf '%s\n' "$@" | UBSAN_OPTIONS=print_stacktrace=1 xargs -n 1 -P "${MILLRACE_FUZZ_JOBS:-$(nproc)}" \
    bash -c 'fuzz "$@"' fuzz "$build/test/fuzz/fuzzer" "$seconds" || fail "a target failed"
