#!/usr/bin/env python3
"""A stand-in for cskburn that writes to the flash file of tests/support/csk6.py. $TRAP picks a fault."""

import argparse
import fcntl
import hashlib
import os
import sys
import time
from pathlib import Path


def fail(code, text):
    print(f"ERROR [E{code}]: {text}", file=sys.stderr)
    sys.exit(int(code) % 256)


def print_md5(flash, address, size):
    if address + size > len(flash):
        fail(1006, "Address or size exceeds target capacity")
    digest = hashlib.md5(flash[address : address + size]).hexdigest()
    print(f"md5 (0x{address:08X}-0x{address + size:08X}): {digest}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("-C", required=True, choices=["6"])
    parser.add_argument("-s", required=True)
    parser.add_argument("-b", type=int)
    parser.add_argument("--verify", action="append", default=[])
    parser.add_argument("--verify-all", action="store_true")
    parser.add_argument("parts", nargs="*")
    arguments, unknown = parser.parse_known_args()
    if unknown:
        print(f"cskburn: unrecognized option '{unknown[0]}'\nUsage: cskburn [<options>]")
        return
    try:
        fcntl.flock(os.open(arguments.s, os.O_RDWR | os.O_NOCTTY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        fail(3003, "Serial port is already in use")
    trap = os.environ.get("TRAP")
    if trap == "hang":
        time.sleep(3600)
    while trap == "flood":
        print("Entering update mode..." * 1000)
    if trap:
        fail(trap, "as the test asked")
    state = Path(os.environ["CSK6_STATE"])
    flash = bytearray((state / "flash").read_bytes())
    for region in arguments.verify:
        print_md5(flash, *(int(number, 0) for number in region.split(":")))
    for address, name in zip(arguments.parts[::2], arguments.parts[1::2], strict=True):
        start, data = int(address, 0), Path(name).read_bytes()
        if start % 4096:
            fail(1005, "Address or size is not aligned")
        flash[start : start + len(data)] = data
        print_md5(flash, start, len(data))
        with (state / "burnt").open("a") as record:
            print(Path(name).name, file=record)
    (state / "flash").write_bytes(flash)
    (state / "reset").touch()
    print("Resetting...\nFinished")


main()
