"""Profiles with exact counts, or too large to sample in a test. They are spool files, which a real agent delivers."""

import ctypes
import itertools
import os
import struct
import time
from pathlib import Path

MILLISECOND = 1_000_000


class Hash(ctypes.Structure):
    _fields_ = [("low", ctypes.c_uint64), ("high", ctypes.c_uint64)]


xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_128bits
xxh3.restype, xxh3.argtypes = Hash, [ctypes.c_char_p, ctypes.c_size_t]
zstd = ctypes.CDLL("libzstd.so.1").ZSTD_compress
zstd.restype, zstd.argtypes = ctypes.c_size_t, [ctypes.c_char_p, ctypes.c_size_t] * 2 + [ctypes.c_int]


def digest(data):
    value = xxh3(data, len(data))
    return struct.pack(">QQ", value.high, value.low)


def compress(data):
    room = ctypes.create_string_buffer(len(data) + len(data) // 64 + 1024)
    size = zstd(room, len(room), data, len(data), 1)
    return room.raw[:size]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def message(*values):
    """Its fields are numbered from 1."""
    return b"".join(field(number, value) for number, value in enumerate(values, 1) if value)


class Frames(dict):
    """From a name, or a name and a runtime, to the packed index of its frame."""

    def __missing__(self, frame):
        self[frame] = varint(len(self))
        return self[frame]

    def packed(self):
        pairs = ((frame, "native") if isinstance(frame, str) else frame for frame in self)
        return b"".join(field(5, message(name, "shop", runtime)) for name, runtime in pairs)


def spool_file(run, sequence, stacks, host, workload, period, age=0):
    frames, entries = Frames(), []
    for path, _ in stacks:
        is_cut = path[0] is None
        definition = message(b"".join(map(frames.__getitem__, path[is_cut:][::-1])), b"", int(is_cut))
        entries.append(field(6, message(digest(run + varint(sequence) + definition), definition)))
    counts = [count for _, count in stacks]
    profile = message(workload, period, b"".join(map(varint, range(len(stacks)))), b"".join(map(varint, counts)),
                      bytes(len(stacks)), 0, 0, "perf")
    clocks = message(time.time_ns(), time.clock_gettime_ns(time.CLOCK_BOOTTIME),
                     Path("/proc/sys/kernel/random/boot_id").read_text().strip())
    if age:  # of an unknown boot, so that the wall clock dates it
        clocks = message(time.time_ns() - int(age * 1e9))
    body = compress(message(run, sequence, message(host, "0" * 32), clocks) + frames.packed() + b"".join(entries)
                    + field(7, profile))
    header = b"FSSPOOL\1" + struct.pack("<3Q", 1, sum(counts), 0) + digest(body)
    return header + digest(header)[:8] + body


def deliver(fleet, stacks, host="web-1", service="shop", release="", period=10 * MILLISECOND, batch=10000, ages=(0,)):
    """`stacks` maps tuples of frames, the root first, to their samples. A root of None cuts the stack short.
    They are sent once for each of `ages`, which are seconds."""
    state, run, items = fleet.lab.new_path("state"), os.urandom(16), list(stacks.items())
    (state / "spool").mkdir(parents=True, mode=0o700)
    for sequence, (age, start) in enumerate(itertools.product(ages, range(0, len(items), batch)), 1):
        content = spool_file(run, sequence, items[start:start + batch], host, message(service, release), period, age)
        (state / f"spool/{time.time_ns()}-{run.hex()}-{sequence}.profile").write_bytes(content)
    result = fleet.drain(state)
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr


def many_stacks(count, depth=30, functions=5000, name="shop::part{}::work(int)"):
    """All distinct, a few of them hot. They share their outer frames, as a program's do, and then fan out."""
    names = [name.format(number) for number in range(functions)]
    tails = [tuple(names[(start * 31 + step * 97) % functions] for step in range(depth - 6)) for start in range(997)]
    return {("main", names[n % 7], names[7 + n % 11], names[18 + n % 13], names[31 + n % 101],
             *tails[n % 997], names[n % functions]): 1 + 20000 // (n + 1) for n in range(count)}
