"""An HTTP proxy that leads to one store and nowhere else."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from store import ADDRESS


@contextmanager
def serving(handler):
    with ThreadingHTTPServer((ADDRESS, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{ADDRESS}:{server.server_port}"
        finally:
            server.shutdown()


def proxy_to(store):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_CONNECT(self):
            self.close_connection = True
            with suppress(OSError), socket.create_connection((ADDRESS, store.port)) as far:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other_end = {far: self.connection, self.connection: far}
                while data := (source := select.select(other_end, [], [])[0][0]).recv(65536):
                    other_end[source].sendall(data)

    return serving(Handler)
