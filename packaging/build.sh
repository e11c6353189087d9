# shellcheck shell=bash
# What the scripts that build and test Millrace share.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${MILLRACE_BUILD:-$top/build}
[[ $build == /* ]] || build=$PWD/$build
# Debian keeps ip and ethtool where an ordinary user's PATH does not look.
PATH=$PATH:/usr/sbin:/sbin
# Enough for a sanitizer's stack traces, at half the build time.
# shellcheck disable=SC2034  # for the caller
quick_build=(-Dbuildtype=plain '-Dcpp_args=-O1 -g1')

fail() {
    printf '%s: %s\n' "${0##*/}" "$1" >&2
    exit 1
}

# install_packages GROUP...: installs whatever is missing from those groups of packages.txt.
install_packages() {
    local group package missing=() sudo=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian: install the equivalents of $top/packaging/packages.txt yourself." >&2
        return
    fi
    while read -r group package; do
        [[ " $* " == *" $group "* ]] || continue
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
            missing+=("$package")
    done <"$top/packaging/packages.txt"
    ((${#missing[@]})) || return 0

    echo "Installing ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "packages are missing; as root, run: apt-get install ${missing[*]}"
        sudo=(sudo)
    fi
    local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    # One dead source fails the update, though the others may well have all that is needed.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
        fail "apt-get could not install ${missing[*]}"
}

# install_from_conda_forge PREFIX VARIABLE PACKAGE...: the newest of each. VARIABLE is the way to do without.
install_from_conda_forge() {
    local action=create cure="set $2 to a prefix that has ${*:3}"
    command -v micromamba >/dev/null || fail "micromamba is missing; install it, or $cure"
    [[ ! -d $1/conda-meta ]] || action=update
    micromamba "$action" --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:3}" ||
        fail "micromamba could not get ${*:3}; $cure"
}

# configure [-DOPTION=VALUE]...
configure() {
    local log setup=(meson setup "$build" "$top" -Dpkgconfig.relocatable=true "$@")
    [[ ! -e $build/build.ninja ]] || setup+=(--reconfigure)
    log=$("${setup[@]}" 2>&1) || fail "meson could not set up $build:"$'\n'"$log"
    sed -n 's/^ *\(DPDK plug-in\) *: not built:/The \1 is left out:/p' <<<"$log"
}

# Builds, installs below the build folder, and sets $prefix. The configured prefix stays as it is, for a later
# "meson install".
build_and_stage() {
    ninja -C "$build"
    rm -rf "$build/stage"
    meson install -C "$build" --no-rebuild --quiet --destdir "$build/stage"
    # shellcheck disable=SC2034  # for the caller
    prefix=$build/stage$(meson introspect "$build" --buildoptions | /usr/bin/python3 -c \
        'import json, sys; print(*(each["value"] for each in json.load(sys.stdin) if each["name"] == "prefix"))')
}
