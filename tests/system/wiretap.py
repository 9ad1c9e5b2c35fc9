"""All that an agent has spooled or sent, decompressed, to search for what must not leave its host."""

import contextlib
import ctypes
import re
import socket
import threading

from callers import parse

ZSTD = ctypes.CDLL("libzstd.so.1")
for function in ZSTD.ZSTD_findFrameCompressedSize, ZSTD.ZSTD_getFrameContentSize, ZSTD.ZSTD_decompress:
    function.restype = ctypes.c_ssize_t
ZSTD.ZSTD_createDCtx.restype = ctypes.c_void_p
PREFIX_MAX = 4096


def opened(data):
    """The bytes, and behind them the content of each zstd frame among them."""
    parts = [data]
    for magic in re.finditer(rb"\x28\xb5\x2f\xfd", data):
        rest = data[magic.start():]
        packed, size = (measure(rest, ctypes.c_size_t(len(rest)))
                        for measure in (ZSTD.ZSTD_findFrameCompressedSize, ZSTD.ZSTD_getFrameContentSize))
        if packed > 0 and 0 < size < 1 << 28:
            content = ctypes.create_string_buffer(size)
            ZSTD.ZSTD_decompress(content, ctypes.c_size_t(size), rest, ctypes.c_size_t(packed))
            parts.append(content.raw)
    return b"".join(parts)


def requests_in(stream):
    """The envelope's fields and the body of each whole request of a connection. A body may refer to an earlier one."""
    at, kept, context = 8, {0: b""}, ctypes.c_void_p(ZSTD.ZSTD_createDCtx())
    while (end := at + 8 + int.from_bytes(stream[at:at + 8], "big")) <= len(stream):
        fields, at = parse(stream[at + 12:end]), end
        frame, prefix = fields[6], kept[fields[9]]
        size = ZSTD.ZSTD_getFrameContentSize(frame, ctypes.c_size_t(len(frame)))
        body = ctypes.create_string_buffer(size)
        assert size == ZSTD.ZSTD_decompress_usingDict(context, body, ctypes.c_size_t(size), frame,
                                                      ctypes.c_size_t(len(frame)), prefix, ctypes.c_size_t(len(prefix)))
        kept[fields[8] or None] = body.raw[:PREFIX_MAX]
        yield fields, body.raw
    ZSTD.ZSTD_freeDCtx(context)


def stored_in(folder):
    return b"".join(opened(path.read_bytes()) for path in folder.rglob("*") if path.is_file())


class Wiretap:
    """Stands between agents and an aggregator on loopback."""

    def __init__(self, fleet):
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = f"{fleet.url.partition(':')[0]}://127.0.0.1:{self.server.getsockname()[1]}"
        self.port, self.streams, self.answers = int(fleet.url.rpartition(":")[2]), [], []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                agent = self.server.accept()[0]
                aggregator = socket.create_connection(("127.0.0.1", self.port))
                self.streams.append([])
                for ends in (agent, aggregator, self.streams[-1]), (aggregator, agent, self.answers):
                    threading.Thread(target=self.copy, args=ends, daemon=True).start()

    @staticmethod
    def copy(source, sink, record):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                record.append(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def sent(self):
        return b"".join(opened(b"".join(stream)) for stream in list(self.streams)) + b"".join(
            opened(body) for _, body in self.requests())

    def requests(self):
        return [request for stream in list(self.streams) for request in requests_in(b"".join(stream))]

    def byte_counts(self):
        """To the aggregator, and from it."""
        return sum(len(data) for stream in self.streams for data in stream), sum(map(len, self.answers))

    def close(self):
        self.server.shutdown(socket.SHUT_RDWR)
        self.server.close()
