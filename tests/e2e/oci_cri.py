"""Just enough of a client for containerd's CRI: protobuf by field number, and curl for HTTP/2."""

import struct

from oci_lab import SCRATCH, run, succeed

VARINT, BYTES = 0, 2


def varint(number):
    data = b""
    while number > 0x7F:
        data, number = data + bytes([number & 0x7F | 0x80]), number >> 7
    return data + bytes([number])


def encode(message):
    """A message is {field number: value}; a list is a repeated field."""
    data = b""
    for number, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                data += varint(number << 3 | VARINT) + varint(value)
            else:
                body = encode(value) if isinstance(value, dict) else str(value).encode()
                data += varint(number << 3 | BYTES) + varint(len(body)) + body
    return data


def take_varint(data):
    length = next(i for i, byte in enumerate(data) if byte < 0x80) + 1
    return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[:length])), data[length:]


def field(data, *path, default=b""):
    """The value that these field numbers lead to."""
    while data:
        tag, data = take_varint(data)
        value, data = take_varint(data)
        if tag & 7 == BYTES:
            value, data = data[:value], data[value:]
        if tag >> 3 == path[0]:
            return field(value, *path[1:], default=default) if path[1:] else value
    return default


def call(socket, method, request):
    body, headers = encode(request), SCRATCH / "cri-headers"
    service = "ImageService" if method.startswith("Image") else "RuntimeService"
    reply = succeed(
        run(
            *("curl", "-sS", "--http2-prior-knowledge", "--unix-socket", socket, "-D", headers),
            *("-H", "content-type: application/grpc", "-H", "te: trailers", "--data-binary", "@-"),
            f"http://localhost/runtime.v1.{service}/{method}",
            input=struct.pack(">BI", 0, len(body)) + body,
            text=False,
        )
    )
    if "grpc-status: 0" not in headers.read_text():
        raise AssertionError(f"{method}: {headers.read_text()}")
    return reply[5:]


class Pod:
    """Its containers get the engine's default seccomp profile, and share its pid namespace."""

    def __init__(self, test, socket, name, directory, annotations=()):
        self.socket, self.directory = socket, directory
        pairs = [{1: key, 2: value} for key, value in dict(annotations).items()]
        self.config = {1: {1: name, 2: name, 3: "default"}, 2: name, 3: directory, 7: pairs}
        self.id = self.call("RunPodSandbox", {1: self.config, 2: "stockade"}, 1).decode()
        test.addCleanup(self.call, "RemovePodSandbox", {1: self.id}, 1)
        test.addCleanup(self.call, "StopPodSandbox", {1: self.id}, 1)

    def call(self, method, request, *path, default=b""):
        reply = call(self.socket, method, request)
        return field(reply, *path, default=default) if path else reply

    def address(self):
        return self.call("PodSandboxStatus", {1: self.id}, 1, 5, 1).decode()

    def start(self, name, image, script, volumes):
        config = {
            1: {1: name},
            2: {1: image},
            3: ["sh", "-ec", script],
            7: [{1: inside, 2: outside} for inside, outside in volumes.items()],
            11: f"{name}.log",
            15: {1: {4: 256 << 20}, 2: {3: {}, 15: {}}},
        }
        container = self.call("CreateContainer", {1: self.id, 2: config, 3: self.config}, 1)
        self.call("StartContainer", {1: container.decode()})
        return container.decode()

    def execute(self, container, script):
        """Its output, errors and exit status."""
        reply = self.call("ExecSync", {1: container, 2: ["sh", "-c", script], 3: 60})
        return field(reply, 1).decode(), field(reply, 2).decode(), field(reply, 3, default=0)

    def log(self, name):
        lines = (self.directory / f"{name}.log").read_text().splitlines()
        return [line.split(" ", 3)[3] for line in lines]

    def stop(self, container):
        """Its exit status."""
        self.call("StopContainer", {1: container, 2: 60})
        return self.call("ContainerStatus", {1: container}, 1, 7, default=0)

    def use(self, container):
        """CPU nanoseconds, and bytes of memory."""
        stats = self.call("ContainerStats", {1: container}, 1)
        return field(stats, 2, 2, 1, default=0), field(stats, 3, 2, 1, default=0)
