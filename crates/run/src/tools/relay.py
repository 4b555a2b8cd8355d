"""Runs a program in a sandbox, with the proxy's Unix socket relayed to the sandbox's own loopback.

Its arguments are the socket, the address that stands for the relay's, and the program's words.
"""

import contextlib
import os
import socket
import sys
import threading


def pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    # Each side must learn that the other has left.
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def relay(client: socket.socket, path: str) -> None:
    with contextlib.suppress(OSError), client, socket.socket(socket.AF_UNIX) as proxy:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        proxy.connect(path)
        back = threading.Thread(target=pump, args=(proxy, client))
        back.start()
        pump(client, proxy)
        back.join()


def main() -> None:
    path, stand_in, *words = sys.argv[1:]
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    if os.fork() == 0:
        # The program's streams must close when it ends.
        os.closerange(0, 3)
        threading.stack_size(1 << 18)
        while True:
            threading.Thread(target=relay, args=(listener.accept()[0], path)).start()
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    env = {name: value.replace(stand_in, address) for name, value in os.environ.items()}
    os.execvpe(words[0], [word.replace(stand_in, address) for word in words], env)


main()
