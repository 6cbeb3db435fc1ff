#!/bin/sh
# Unpacks Debian's adbd into .cache/adbd for the virtual adb board. Nothing is installed on this machine.
set -eu

cache=$(cd "$(dirname "$0")/../../.." && pwd)/.cache
[ ! -x "$cache/adbd/adbd" ] || exit 0
. "$(dirname "$0")/debian.sh"

mkdir -p "$cache"
work=$(mktemp -d "$cache/adbd.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir root
use_suites "$release" "$release-backports"
backports() { private "$@" -t "$release-backports"; }

backports apt-get update >/dev/null
libraries=$(backports apt-cache depends adbd | awk '$1 == "Depends:" && $2 ~ /^(android-|libproto)/ { print $2 }')
# shellcheck disable=SC2086
backports apt-get download adbd $libraries >/dev/null
for package in ./*.deb; do
    dpkg -x "$package" root
done
ln -s "$(cd root && find . -type f -name adbd -perm -u+x | head -n 1)" root/adbd
rm -rf "$cache/adbd"
mv root "$cache/adbd"
echo "Unpacked adbd into $cache/adbd"
