"""Callers that speak the aggregator's protocol themselves, to come exactly to a limit, which no agent does."""

import os
import select
import socket
import struct
import time
from collections import defaultdict, namedtuple
from pathlib import Path

from harness import PATIENCE
from made_profiles import MILLISECOND, compress, digest, field, message

OK, DEADLINE_EXCEEDED, EXHAUSTED, UNAVAILABLE, UNAUTHENTICATED = 0, 4, 8, 14, 16
MB = 1 << 20
BOOT_ID = Path("/proc/sys/kernel/random/boot_id").read_text().strip()

Answer = namedtuple("Answer", "status text")


def parse(data):
    """From the number of each field to its last value."""
    def varint():
        nonlocal at
        value = shift = 0
        while True:
            value |= (data[at] & 127) << shift
            at, shift = at + 1, shift + 7
            if data[at - 1] < 128:
                return value
    fields, at = defaultdict(int), 0
    while at < len(data):
        tag, value = varint(), varint()
        if tag & 7 == 2:
            value, at = data[at:at + value], at + value
        fields[tag >> 3] = value
    return fields


def clocks():
    return message(time.time_ns(), time.clock_gettime_ns(time.CLOCK_BOOTTIME), BOOT_ID)


class Caller:
    """One connection. Once it exists, the aggregator has accepted it."""

    def __init__(self, fleet, role="agent", address="127.0.0.1", greets=True):
        self.token = (fleet.data / f"{role}.token").read_text().split()[0] if role else "unknown"
        port = int(fleet.url.rpartition(":")[2])
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE, (address, 0))
        self.fileno, self.close = self.socket.fileno, self.socket.close
        assert self.read(8)[:4] == b"\0SP\0"
        if greets:
            self.socket.sendall(b"\0SP\0\0\x30\0\0")

    def read(self, size):
        data = b""
        while len(data) < size:
            more = self.socket.recv(size - len(data))
            if not more:
                raise ConnectionResetError
            data += more
        return data

    def frame(self, method, body, timeout_ms=0, padding=b""):
        request = message(1, f"fleetstack.v1.{method}", self.token, timeout_ms, clocks(), compress(body)) + padding
        return struct.pack(">QI", len(request) + 4, 1 << 31) + request

    def send(self, method, body=b"", **options):
        self.socket.sendall(self.frame(method, body, **options))

    def answer(self):
        fields = parse(self.read(struct.unpack(">Q", self.read(8))[0])[4:])
        return Answer(fields[2], (fields[3] or b"").decode())

    def call(self, method, body=b"", **options):
        self.send(method, body, **options)
        return self.answer()

    def offer(self, *parts, host="web-1", machine="0"):
        return self.call("Ingest/Push", field(1, batch(*parts, host=host, machine=machine)))

    def push(self, *parts, **options):
        assert self.offer(*parts, **options) == (OK, "")

    def report(self, *parts, host="web-1", instance="1"):
        status = message(message(host, "0"), instance, "1.0", 600_000) + b"".join(parts)
        assert self.call("Ingest/Push", field(2, status)) == (OK, "")

    def is_closed(self):
        """For one that awaits no answer."""
        return bool(select.select([self], [], [], 0)[0])


def batch(*parts, host="web-1", machine="0", sealed=None, run=None):
    return message(run or os.urandom(16), 1, message(host, machine), sealed or clocks()) + b"".join(parts)


def workload(service="shop", release="", **labels):
    return message(service, release) + b"".join(field(3, message(*label)) for label in sorted(labels.items()))


def frame(function):
    return message(function, "shop", "native")


def stacks(*functions):
    """Each of one frame."""
    return b"".join(field(5, frame(name)) + field(6, field(2, field(1, at))) for at, name in enumerate(functions))


def profile(owner, indices=(0,), threads=()):
    """Three samples of each stack. `threads` names one for each."""
    rows = b"".join(field(3, at) + field(4, 3) + field(5, 0) for at in indices)
    names = b"".join(field(10, name) + field(11, at) for at, name in enumerate(threads))
    return field(7, message(owner, 10 * MILLISECOND) + rows + names)


def crash(function, owner=workload(), more=b""):
    thread = message(1, "main", 1, field(1, 0), field(1, 4096))
    return field(8, message(owner, time.clock_gettime_ns(time.CLOCK_BOOTTIME), 1, 1, "shop", "segfault", "trace",
                            "SIGSEGV") + field(13, frame(function)) + field(14, thread) + more)


def throws(owner, *types):
    """Two of each type."""
    thrown = b"".join(field(3, message(message(name), field(1, 0), 2)) for name in types)
    return field(10, message(owner, frame("fail")) + thrown)


def spool(state, content, samples, crashes=0):
    body = compress(content)
    header = b"FSSPOOL\1" + struct.pack("<3Q", 1, samples, crashes) + digest(body)
    (state / "spool").mkdir(parents=True, mode=0o700, exist_ok=True)
    name = f"{time.time_ns()}-{os.urandom(16).hex()}-1.{'crash' if crashes else 'profile'}"
    (state / "spool" / name).write_bytes(header + digest(header)[:8] + body)


def assert_serves_another(fleet):
    """A real agent on another host delivers a new crash, which gets a signature of its own."""
    state, function = fleet.lab.new_path("state"), f"other_{os.urandom(4).hex()}"
    spool(state, batch(crash(function, workload("other")), host="other-1"), 0, 1)
    result = fleet.drain(state)
    assert result.returncode == 0, result.stderr
    assert f": segfault in {function}" in fleet.process.log()


def limited(fleet, name="web-1"):
    return {row["limit"]: row["count"] for host in fleet.query("hosts")["hosts"] if host["name"] == name
            for row in host["limited"]}
