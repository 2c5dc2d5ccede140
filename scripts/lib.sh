# shellcheck shell=bash
# Shared by the scripts. Source it from the root of the checkout.

have() {
    command -v "$1" >/dev/null 2>&1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        echo "This needs root, and there is no sudo. As root, run: $*" >&2
        return 1
    fi
}

# Installs whichever of these Debian packages are missing.
apt_install() {
    local package missing=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing with apt: ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Installs a conda-forge package under target/, and prints the folder of its programs.
conda_install() {
    local prefix="$PWD/target/conda/${1//=/-}"
    if [ ! -d "$prefix/bin" ]; then
        have micromamba || { echo "Installing $1 needs micromamba: https://mamba.readthedocs.io" >&2; return 1; }
        echo "Installing from conda-forge: $1" >&2
        micromamba create -y -q -p "$prefix" -c conda-forge "$1" >&2 || return 1
    fi
    echo "$prefix/bin"
}

# A C compiler, zone data and a Redis server: all that refilld and its tests need besides Rust.
install_basics() {
    if have apt-get; then
        have cc || apt_install gcc libc6-dev
        [ -d /usr/share/zoneinfo/Europe ] || apt_install tzdata
    fi
    if have redis-server || have valkey-server; then
        return
    fi
    echo "There is no redis-server or valkey-server on the PATH, so one will be installed." >&2
    if have apt-get; then
        apt_install redis-server
    elif have dnf; then
        as_root dnf install -y valkey
    elif have pacman; then
        as_root pacman -S --noconfirm valkey
    elif have brew; then
        brew install redis
    else
        echo "No known package manager here. Install Redis or Valkey, then run this again." >&2
        return 1
    fi
}

# Turns a version in REFILLD_TEST_SERVER, such as redis-6.2 or valkey-9, into the path of that server.
choose_server() {
    if [[ ${REFILLD_TEST_SERVER:-} =~ ^(redis|valkey)-([0-9.]+)$ ]]; then
        local server="${BASH_REMATCH[1]}-server"
        REFILLD_TEST_SERVER="$(conda_install "$server=${BASH_REMATCH[2]}")/$server"
    fi
}
