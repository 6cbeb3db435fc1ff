#!/bin/sh
# Unpacks Debian's adbd into .cache/adbd for the virtual adb board. Nothing is installed on this machine.
set -eu

cache=$(cd "$(dirname "$0")/../../.." && pwd)/.cache
[ ! -x "$cache/adbd/adbd" ] || exit 0

release=$(. /etc/os-release && echo "${VERSION_CODENAME:-}")
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
    awk -v release="$release" '$1 == release { print $2; exit }')
if [ -z "$mirror" ]; then
    echo "No Debian mirror is configured for apt, so adbd cannot be fetched; the adb tests will skip." >&2
    exit 1
fi

mkdir -p "$cache"
work=$(mktemp -d "$cache/adbd.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial archives/partial root
for suite in "$release" "$release-backports"; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
done >sources.list

private() {
    tool=$1
    shift
    "$tool" -q -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)" \
        -t "$release-backports" "$@"
}

private apt-get update >/dev/null
libraries=$(private apt-cache depends adbd | awk '$1 == "Depends:" && $2 ~ /^(android-|libproto)/ { print $2 }')
# shellcheck disable=SC2086
private apt-get download adbd $libraries >/dev/null
for package in ./*.deb; do
    dpkg -x "$package" root
done
ln -s "$(cd root && find . -type f -name adbd -perm -u+x | head -n 1)" root/adbd
rm -rf "$cache/adbd"
mv root "$cache/adbd"
echo "Unpacked adbd into $cache/adbd"
