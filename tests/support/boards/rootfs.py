"""The root folder of a virtual board."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support import need, write

# What the R329's stock image has. It lacks base64, od, setsid, stat, stty, timeout and bash.
R329_APPLETS = (  # noqa: SIM905
    "awk basename cat chmod cmp cp cut date dd df dirname dmesg du echo env expr false find grep gunzip gzip "
    "head hexdump id kill ln ls md5sum mkdir mkfifo mktemp mv printf ps pwd readlink rm rmdir sed seq "
    "sha256sum sleep sort sync tail tar tee test touch tr true uname uniq uptime wc which xargs yes zcat"
).split()
POWER_TOOLS = {"halt", "init", "poweroff", "reboot", "shutdown", "systemctl", "telinit"}
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:{PATH}")


def build(root, userland, password):
    """`userland` is "debian" (this machine's programs), "busybox", "r329" or "android".

    This machine's /usr is mounted read-only at /.host/usr and linked entry by entry, so that a test can add
    to /usr/bin or /usr/lib. Outside the board those links dangle, and nothing can be written through them.
    """
    for folder in ("dev/pts", "dev/shm", "etc", "opt", "proc", "root", "run/sshd", "sys", "tmp", "var/log"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for name in ("bin", "sbin", "lib", "lib64", "libexec", "share"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
        if Path("/usr", name).is_dir() and (userland == "debian" or "bin" not in name):
            for entry in set(os.listdir(f"/usr/{name}")) - POWER_TOOLS:  # noqa: PTH208
                os.symlink(f"/.host/usr/{name}/{entry}", f"{root}/usr/{name}/{entry}")  # noqa: PTH211
    if userland == "android":
        _add_toybox(root / "usr/bin")
    elif userland != "debian":
        _add_busybox(root / "usr/bin", userland)
    (root / "dev/ptmx").symlink_to("pts/ptmx")
    for name, target in {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}.items():
        (root / "dev" / name).symlink_to(f"/proc/self/fd{target}")
    # Only a virtual board has /.host/usr, and there -1 means that board's processes.
    write(root / "usr/bin/reboot", "#!/bin/sh\n[ -d /.host/usr/lib ] && kill -KILL -1\n")
    _add_accounts(root / "etc", password)


def _add_busybox(folder, userland):
    busybox = program("busybox")
    need(busybox, "busybox-static")
    listed = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
    for applet in R329_APPLETS if userland == "r329" else set(listed) - POWER_TOOLS:
        (folder / applet).symlink_to(f"/.host{Path(busybox).resolve()}")
    if userland == "r329":
        # Debian's BusyBox shell runs its applets even without a link, so it could not lack any.
        (folder / "sh").symlink_to("/.host/usr/bin/dash")


def _add_toybox(folder):
    """Android's tools and shell."""
    toybox, mksh = program("toybox"), program("mksh")
    need(toybox and mksh, "toybox and mksh")
    listed = subprocess.run([toybox], capture_output=True, text=True, check=True).stdout.split()
    for applet in set(listed) - POWER_TOOLS - {"sh"}:
        (folder / applet).symlink_to(f"/.host{Path(toybox).resolve()}")
    (folder / "sh").symlink_to(f"/.host{Path(mksh).resolve()}")


def _add_accounts(etc, password):
    hashed = ""
    if password:
        need(program("busybox"), "busybox-static")
        made = subprocess.run(
            ["busybox", "mkpasswd", "-m", "sha256", "-P", "0"], input=password.encode(), capture_output=True
        )
        hashed = made.stdout.decode().strip()
    write(etc / "passwd", "root:x:0:0::/root:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\n")
    write(etc / "shadow", f"root:{hashed}:20000:0:99999:7:::\n")
    write(etc / "group", "root:x:0:\ntty:x:5:\nnogroup:x:65534:\n")
    write(etc / "shells", "/bin/sh\n")
    write(etc / "hosts", "127.0.0.1 localhost\n")
    if Path("/etc/ld.so.cache").exists():
        shutil.copy("/etc/ld.so.cache", etc)
