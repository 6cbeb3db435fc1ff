#!/bin/sh
# Builds the two emulated boards into .cache/emulated. What is up to date is not built again.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
out=$(cd "$here/../.." && pwd)/.cache/emulated
PATH=$PATH:/usr/sbin:/sbin

"$here/../install_packages.sh" cpio dropbear-bin e2fsprogs gcc-arm-none-eabi openssl qemu-system-arm
for program in arm-none-eabi-gcc cpio dropbearkey mke2fs openssl qemu-system-aarch64; do
    command -v $program >/dev/null || { echo "$program is missing; install the packages named in $0" >&2; exit 1; }
done

mkdir -p "$out"
[ -d "$out/parts" ] || "$here/arm64/fetch.sh" "$out/parts"
if [ ! -f "$out/disk.img" ] || [ -n "$(find "$here/arm64" "$out/parts" -newer "$out/disk.img" | head -n 1)" ]; then
    "$here/arm64/build.sh" "$out/parts" "$out"
fi
arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb -Os -Wall -Werror -ffreestanding -nostdlib \
    -T "$here/cortex_m3/firmware.ld" "$here/cortex_m3/firmware.c" -o "$out/firmware.elf"
echo "The emulated boards are in $out"
