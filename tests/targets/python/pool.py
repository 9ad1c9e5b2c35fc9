"""Workers with as many libraries as a numerical program, which all fail before any of them exits."""

import atexit
import mmap
import os
import sys
from pathlib import Path

WORKERS = int(sys.argv[1])
files = [path for path in Path(os.__file__).parent.rglob("*.py") if path.stat().st_size][:200]
libraries = [mmap.mmap(os.open(path, os.O_RDONLY), 0, prot=mmap.PROT_READ | mmap.PROT_EXEC) for path in files]
others_have_failed, has_not_failed = os.pipe()


def await_others():
    os.close(has_not_failed)
    os.read(others_have_failed, 1)


def train():
    raise ConnectionError("the peer has gone")


for _ in range(WORKERS):
    if not os.fork():
        atexit.register(await_others)
        train()
os.close(has_not_failed)
for _ in range(WORKERS):
    os.wait()
