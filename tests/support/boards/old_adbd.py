"""Makes adbd look like an old one: no features, 4 KiB packets, and `shell:` on a cooked terminal.

Run as `old_adbd.py PORT ADBD_PORT`, between the adb server and the daemon.
"""

import contextlib
import socket
import struct
import sys
import threading

HEADER = struct.Struct("<4s5I")


def relay(source, sink):
    with contextlib.suppress(OSError, struct.error), source.makefile("rb") as stream:
        while True:
            command, first, second, size, _, magic = HEADER.unpack(stream.read(HEADER.size))
            data = stream.read(size)
            if command == b"CNXN":
                second, data = 4096, data.partition(b"features=")[0]
            elif command == b"OPEN" and data.startswith(b"shell:"):
                data = b"shell,pty:" + data.removeprefix(b"shell:")
            sink.sendall(HEADER.pack(command, first, second, len(data), sum(data), magic) + data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def main(port, adbd_port):
    listener = socket.create_server(("127.0.0.1", port))
    while True:
        server, _ = listener.accept()
        try:
            daemon = socket.create_connection(("127.0.0.1", adbd_port))
        except OSError:
            server.close()
            continue
        for ends in ((server, daemon), (daemon, server)):
            ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=relay, args=ends, daemon=True).start()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
