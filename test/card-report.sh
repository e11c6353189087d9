#!/usr/bin/env bash
# For the owner of a card: builds Millrace, tests it on two cabled ports, races it against DPDK, and writes one report.
set -euo pipefail
# shellcheck source=packaging/build.sh
source "$(dirname "$0")/../packaging/build.sh"

report=(/usr/bin/python3 -B "$top/test/support/card_report.py")
[[ " $* " != *" --help "* && " $* " != *" -h "* && $# -gt 0 ]] || exec "${report[@]}" "$@"
install_packages build test
configure -Dtests=true
build_and_stage
MILLRACE_BUILD=$build MILLRACE_PREFIX=$prefix exec "${report[@]}" "$@"
