"""Servers that run in threads of the test process."""

import contextlib
import socket
import socketserver
import threading


def serve(handler, address="127.0.0.1", port=0, kind=socketserver.ThreadingTCPServer):
    """Runs a socketserver handler in threads of this process, and returns the server."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    traits = {"address_family": family, "daemon_threads": True, "allow_reuse_address": True}
    server = type("Server", (kind,), {**traits, "request_queue_size": 512})(
        (address, port), handler
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server


def serve_during(test, *arguments, **keywords):
    """As `serve`, until the test ends. Returns the port."""
    server = serve(*arguments, **keywords)
    test.addCleanup(server.server_close)
    test.addCleanup(server.shutdown)
    return server.server_address[1]


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionError):
            while data := self.request.recv(65536):
                self.request.sendall(data)


class DatagramEcho(socketserver.BaseRequestHandler):
    def handle(self):
        data, server = self.request
        server.sendto(data, self.client_address)


class DatagramServer(socketserver.UDPServer):
    max_packet_size = 65536
