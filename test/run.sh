#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=packaging/build.sh
source "$(dirname "$0")/../packaging/build.sh"

usage() {
    cat <<TEXT
Usage: $0 [--full] [--unit] [-DOPTION=VALUE]... [-- PYTEST-ARGUMENT...]

Installs missing packages, builds Millrace, and runs the unit tests and then the end-to-end ones.
Neither huge pages nor a card are needed.

  --full            also run the slow tests, which are marked "full"
  --unit            run only the unit tests
  -DOPTION=VALUE    pass an option to meson
  MILLRACE_BUILD    in the environment: the build folder (default: build)
TEXT
}

selection=(-m "not full")
end_to_end=true
options=(-Dtests=true)
while (($#)); do
    case $1 in
        --full) selection=() ;;
        --unit) end_to_end=false ;;
        -D*) options+=("$1") ;;
        --) shift && break ;;
        -h | --help) usage && exit ;;
        *) fail "unknown argument '$1'; --help lists them" ;;
    esac
    shift
done

install_packages build test
configure "${options[@]}"
build_and_stage
export MILLRACE_BUILD=$build MILLRACE_PREFIX=$prefix

status=0
reports=("$build/meson-logs/testlog.json")
rm -f "${reports[0]}" "$build/pytest.xml"
meson test -C "$build" --no-rebuild --print-errorlogs --timeout-multiplier 10 || status=1
if $end_to_end; then
    reports+=("$build/pytest.xml")
    pytest=(/usr/bin/python3 -m pytest -q -rfEs --junitxml "${reports[1]}" "${selection[@]}")
    # In a user namespace, an ordinary user too may make the networks that the tests need.
    if ((EUID != 0)) && unshare --map-root-user --net true 2>/dev/null; then
        # Nothing can be downloaded in there. The tests that lack a kernel say why.
        "$prefix/libexec/millrace/prepare-linux" >/dev/null || true
        /usr/bin/python3 -B "$top/app/bench/millrace_bench/applications.py"
        pytest=(unshare --map-root-user --net "${pytest[@]}")
    fi
    (cd "$top/test" && "${pytest[@]}" "$@") || status=1
fi
/usr/bin/python3 "$top/test/support/summary.py" "${reports[@]}" || status=1
exit "$status"
