#!/bin/sh
# Installs the daemons that the tests use as boards. Without root on Debian, their tests skip instead.
# With arguments, it installs those packages only.
set -eu

packages=${*:-adb busybox-static chromium dropbear-bin fonts-dejavu-core gcc git iproute2 libc6-dev login
    openssh-client openssh-server openssl poppler-utils rsync jq ser2net toybox mksh util-linux}

if [ "$(id -u)" != 0 ] || ! grep -qx 'ID=debian' /etc/os-release; then
    echo "Not root on Debian, so no packages are installed. A test that lacks one skips, and names it."
    exit 0
fi

missing=
for package in $packages; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done

if [ -n "$missing" ]; then
    echo "Running as root on Debian: installing$missing"
    # Debian starts a daemon when it is installed. The tests start their own, on loopback.
    if [ ! -e /usr/sbin/policy-rc.d ]; then
        trap 'rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
        chmod +x /usr/sbin/policy-rc.d
    fi
    apt-get update -qq || echo "Some package lists could not be updated; going on with the rest."
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
    if [ -d /run/systemd/system ]; then
        case "$missing" in *openssh-server*) systemctl disable ssh.service ;; esac
        case "$missing" in *ser2net*) systemctl disable ser2net.service ;; esac
    fi
else
    echo "Running as root on Debian: the packages that the tests need are installed already."
fi

[ $# != 0 ] || "$(dirname "$0")/support/boards/get_adbd.sh"
