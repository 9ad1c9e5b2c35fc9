"""Debian's Go and conda-forge's, and a `net/http` server built with them."""

import fcntl
import functools
import hashlib
import os
import subprocess
from pathlib import Path

from harness import ROOT, RUNTIMES, TARGETS, require

SOURCES = ROOT / "tests/targets/go"
COMPILERS = {"debian": Path("/usr/bin/go"), "conda": RUNTIMES / "go/bin/go"}
STRIPPED = "-ldflags=-s -w"
# Each new mix of -trimpath and -buildmode compiles the standard library once more.
FLAGS = {
    ("server", "debian"): [STRIPPED],
    ("stuck", "debian"): [],
    ("mixed", "debian"): ["-buildmode=pie", "-ldflags=-extldflags=-fuse-ld=lld"],
    ("server", "conda"): ["-trimpath", "-buildmode=pie", STRIPPED],
    ("stuck", "conda"): ["-trimpath", "-buildmode=pie"],
    ("mixed", "conda"): ["-trimpath", "-buildmode=pie"],
}


@functools.cache
def program(name, compiler, stripped=True):
    """Builds it, unless the build folder has it from these sources."""
    go, flags = COMPILERS[compiler], [flag for flag in FLAGS[name, compiler] if stripped or flag != STRIPPED]
    require(go.exists(), f"needs {go}; run tests/run")
    inputs = [go.stat().st_size, flags, *(path.read_bytes() for path in sorted((SOURCES / name).iterdir()))]
    path = TARGETS / "go" / hashlib.sha1(repr(inputs).encode()).hexdigest()[:12] / f"{name}-{compiler}"
    path.parent.mkdir(parents=True, exist_ok=True)
    settings = {"GOENV": "off", "GOFLAGS": "", "GOPROXY": "off", "GOROOT": "", "GOTOOLCHAIN": "local", "CC": "gcc",
                "CGO_ENABLED": str(int(name == "mixed" or compiler == "debian"))}
    with open(path.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            subprocess.run([go, "build", "-buildvcs=false", *flags, "-o", f"{path}.new", f"./{name}"], cwd=SOURCES,
                           env={**os.environ, **settings}, check=True)
            os.rename(f"{path}.new", path)
    return path


def serve(lab, compiler="conda", stripped=True, **settings):
    process = lab.start(program("server", compiler, stripped), **settings)
    return process, f"http://127.0.0.1:{int(process.read_line())}/"
