#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=packaging/build.sh
source "$(dirname "$(realpath "$0")")/../packaging/build.sh"

usage() {
    cat <<TEXT
Usage: $0 [CAPTURE]

Installs missing packages, builds Millrace, and forwards a pcap or pcapng file, or else generated traffic, through
the mlx5 driver on a simulated card. Neither huge pages nor a card are needed.
TEXT
}

case ${1-} in
    -h | --help) usage && exit ;;
    -*) fail "unknown option '$1'; --help says what to give" ;;
esac
(($# <= 1)) || fail "give one capture at most"
(($# == 0)) || [[ -f $1 && -r $1 ]] || fail "'$1' is not a file that can be read; give a pcap or pcapng file"

install_packages build
# shellcheck disable=SC2119  # no options are meant
configure
build_and_stage
exec /usr/bin/python3 -B "$top/usertools/quickstart_forward.py" "$prefix/bin" "$@"
