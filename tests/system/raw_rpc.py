"""A caller that speaks the aggregator's protocol by hand, to say what no real program would."""

import ctypes
import os
import socket
import struct
import subprocess
import time

from harness import PATIENCE, ROOT

GREETING = b"\0SP\0\0\x30\0\0"
OK, DENIED, UNAUTHENTICATED = 0, 7, 16


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def pack(fields):
    """From field numbers to integers, text, bytes and further messages."""
    packed = b""
    for number, value in fields.items():
        if isinstance(value, int):
            packed += varint(number << 3) + varint(value)
            continue
        value = pack(value) if isinstance(value, dict) else value.encode() if isinstance(value, str) else value
        packed += varint(number << 3 | 2) + varint(len(value)) + value
    return packed


def unpack(data):
    """To a list of values for each field number."""
    fields, rest = {}, iter(data)

    def read_varint(byte):
        return byte if byte < 128 else byte & 127 | read_varint(next(rest)) << 7
    for first in rest:
        key = read_varint(first)
        value = {1: 8, 5: 4}.get(key & 7) or read_varint(next(rest))
        fields.setdefault(key >> 3, []).append(bytes(next(rest) for _ in range(value)) if key & 7 else value)
    return fields


def frame(data):
    """A zstd frame that states its size, with one block that is not compressed."""
    return b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(data)) + struct.pack("<I", len(data) << 3 | 1)[:3] + data


def unframe(data):
    out = ctypes.create_string_buffer(1 << 20)
    size = ctypes.CDLL("libzstd.so.1").ZSTD_decompress(out, ctypes.c_size_t(len(out)), data, ctypes.c_size_t(len(data)))
    assert size >= 0
    return out.raw[:size]


def descriptors():
    """The FileDescriptorProto of each of the product's schemas."""
    schemas = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("proto/*.proto"))
    result = subprocess.run(["protoc-c", "-I.", "-I/usr/include", "--descriptor_set_out=/dev/stdout", *schemas],
                            cwd=ROOT, check=True, stdout=subprocess.PIPE)
    return [unpack(file) for file in unpack(result.stdout)[1]]


def all_methods():
    return [f"{service[1][0].decode()}/{unpack(method)[1][0].decode()}" for file in descriptors()
            for service in map(unpack, file.get(6, [])) for method in service[2]]


def address(fleet):
    return "127.0.0.1", int(fleet.url.rpartition(":")[2])


def abort(connection):
    connection.shutdown(socket.SHUT_WR)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def secret_in(path):
    return next(line for line in path.read_text().splitlines() if not line.startswith("#"))


class Caller:
    def __init__(self, fleet, token):
        self.token, self.socket = token, socket.create_connection(address(fleet), PATIENCE)
        self.stream = self.socket.makefile("rb")
        self.socket.sendall(GREETING)
        assert len(self.stream.read(8)) == 8

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.stream.close()
        self.socket.close()

    def send(self, method, request):
        clocks = {1: time.time_ns(), 2: time.clock_gettime_ns(time.CLOCK_BOOTTIME), 3: "boot"}
        message = b"\x80" + os.urandom(3) + pack(
            {1: 1, 2: f"fleetstack.v1.{method}", 3: self.token, 4: PATIENCE * 1000, 5: clocks, 6: frame(pack(request))})
        self.socket.sendall(struct.pack(">Q", len(message)) + message)

    def receive(self):
        """The status, and the reply's fields or the error's text."""
        response = unpack(self.stream.read(struct.unpack(">Q", self.stream.read(8))[0])[4:])
        return (response[2][0], response[3][0].decode()) if 2 in response else (OK, unpack(unframe(response[5][0])))

    def call(self, method, request):
        self.send(method, request)
        return self.receive()
