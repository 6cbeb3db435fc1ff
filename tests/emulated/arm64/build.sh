#!/bin/sh
# build.sh PARTS OUT makes vmlinuz, initrd.gz and disk.img in OUT, from what fetch.sh unpacked.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
parts=$1 out=$2
work=$(mktemp -d "$out/build.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

cp "$parts"/kernel/boot/vmlinuz-* "$out/vmlinuz"

mkdir -p initrd/bin initrd/dev initrd/disk initrd/lib initrd/modules
cp "$here/init" initrd/
cp "$(find "$parts/root" -type f -path '*/bin/busybox')" initrd/bin/
for library in ld-linux-aarch64.so.1 libc.so.6 libresolv.so.2; do
    cp "$(find "$parts/root" -type f -name $library)" initrd/lib/
done
find "$parts/kernel" \( -name 'virtio*.ko*' -o -name '*failover.ko*' -o -name 'rng-core.ko*' \) |
    grep -E '/(virtio(_ring|_mmio|_blk|_net|-rng)?|(net_)?failover|rng-core)\.ko' | xargs cp -t initrd/modules
(cd initrd && find . | cpio --quiet -o -H newc -R 0:0 | gzip -1) >"$out/initrd.gz"

cp -al "$parts/root" root
cp -r --remove-destination "$here/root" .
(cd root && mkdir -p bin data dev etc/dropbear proc root run sbin sys tmp var/log)
echo "root:$(openssl passwd -5 emulated):20000::::::" >root/etc/shadow
dropbearkey -t ed25519 -f root/etc/dropbear/dropbear_ed25519_host_key >/dev/null 2>&1
mke2fs -q -t ext4 -d root disk.img 1G >/dev/null
mv disk.img "$out/"
