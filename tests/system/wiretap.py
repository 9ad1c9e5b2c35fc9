"""All that an agent has spooled or sent, decompressed, to search for what must not leave its host."""

import contextlib
import ctypes
import re
import socket
import threading

ZSTD = ctypes.CDLL("libzstd.so.1")
for function in ZSTD.ZSTD_findFrameCompressedSize, ZSTD.ZSTD_getFrameContentSize, ZSTD.ZSTD_decompress:
    function.restype = ctypes.c_ssize_t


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


def stored_in(folder):
    return b"".join(opened(path.read_bytes()) for path in folder.rglob("*") if path.is_file())


class Wiretap:
    """Stands between agents and an aggregator on loopback."""

    def __init__(self, fleet):
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = f"tcp://127.0.0.1:{self.server.getsockname()[1]}"
        self.port, self.streams = int(fleet.url.rpartition(":")[2]), []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                agent = self.server.accept()[0]
                aggregator = socket.create_connection(("127.0.0.1", self.port))
                self.streams.append([])
                for ends in (agent, aggregator, self.streams[-1]), (aggregator, agent, []):
                    threading.Thread(target=self.copy, args=ends, daemon=True).start()

    @staticmethod
    def copy(source, sink, record):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                record.append(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def sent(self):
        return b"".join(opened(b"".join(stream)) for stream in list(self.streams))

    def close(self):
        self.server.shutdown(socket.SHUT_RDWR)
        self.server.close()
