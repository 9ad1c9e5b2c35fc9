"""Debian's rustc, and a small server built with it. RUSTC names another compiler."""

import functools
import hashlib
import os
import subprocess
from pathlib import Path

from harness import ROOT, TARGETS, require

SOURCES = ROOT / "tests/targets/rust"
RUSTC = Path(os.environ.get("RUSTC", "/usr/bin/rustc"))
V0, ABORT, LINES, STRIPPED = "symbol-mangling-version=v0", "panic=abort", "debuginfo=2", "strip=symbols"


@functools.cache
def program(name, *options):
    """Builds it with those -C options, unless the build folder has it from this source."""
    require(RUSTC.exists(), f"needs {RUSTC}; run tests/run")
    inputs = [str(RUSTC), RUSTC.stat().st_mtime, options, (SOURCES / f"{name}.rs").read_bytes()]
    path = TARGETS / "rust" / hashlib.sha1(repr(inputs).encode()).hexdigest()[:12] / name
    if not path.exists():
        scratch = path.parent / str(os.getpid())
        scratch.mkdir(parents=True)
        subprocess.run([RUSTC, "--edition=2021", "-O", *(f"-C{option}" for option in options), f"{name}.rs",
                        "--out-dir", scratch], cwd=SOURCES, check=True)
        (scratch / name).rename(path)
        scratch.rmdir()
    return path


def serve(lab, *options):
    process = lab.start(program("server", *options))
    return process, f"http://127.0.0.1:{int(process.read_line())}/"
