# Fetching Debian's packages without installing them. Sourced by the scripts that build boards.

release=$(. /etc/os-release && echo "${VERSION_CODENAME:-}")
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
    awk -v release="$release" '$1 == release { print $2; exit }')
if [ -z "$mirror" ]; then
    echo "No Debian mirror is configured for apt, so packages cannot be fetched; run apt-get update." >&2
    exit 1
fi

# use_suites SUITE... gives `private` its package lists, in the folder $work.
use_suites() {
    mkdir -p "$work/lists/partial" "$work/archives/partial"
    for suite in "$@"; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
    done >"$work/sources.list"
}

# private apt-get|apt-cache ARGUMENT... keeps its state in $work, and leaves this machine's alone.
private() {
    tool=$1
    shift
    "$tool" -q -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)" "$@"
}
