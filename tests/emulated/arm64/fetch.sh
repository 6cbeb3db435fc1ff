#!/bin/sh
# fetch.sh FOLDER unpacks an arm64 kernel into FOLDER/kernel, and a userland with both runtimes into FOLDER/root.
set -eu

. "$(dirname "$0")/../../support/boards/debian.sh"
work=$(mktemp -d "$1.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

# An empty status file makes apt fetch every dependency.
: >status
arm64() {
    private "$@" -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::status="$work/status" \
        -o Debug::NoLocking=true
}
use_suites "$release"
arm64 apt-get update >/dev/null
arm64 apt-get install -y --download-only --no-install-recommends busybox dropbear-bin libstdc++6 python3 >/dev/null
arm64 apt-get download "$(arm64 apt-cache depends linux-image-cloud-arm64 | awk '$1 == "Depends:" { print $2 }')"

mkdir -p parts/root
dpkg -x linux-image-*.deb parts/kernel
# BusyBox supplies these, as on a vendor's image.
rm -f archives/dpkg_* archives/tar_*
for package in archives/*.deb; do
    dpkg -x "$package" parts/root
done
rm -rf parts/root/usr/share/doc parts/root/usr/share/locale parts/root/usr/share/man

python=$(basename "$(readlink parts/root/usr/bin/python3)")
python3 -m pip install --quiet --no-compile --target parts/root/opt/runtimes --only-binary :all: \
    --python-version "${python#python}" --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
    --platform manylinux2014_aarch64 numpy onnxruntime ai-edge-litert
# Bytecode does not depend on the CPU, and the emulator would take minutes over it.
if command -v "$python" >/dev/null; then
    "$python" -m compileall -qq -x '/(tests|tools|transformers|quantization)/' \
        "parts/root/usr/lib/$python" parts/root/opt/runtimes || :
fi
mv parts "$1"
