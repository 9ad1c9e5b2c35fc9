"""CPython 3.10 to 3.13, and Debian's gunicorn on each."""

import os
import socket
from pathlib import Path

from harness import ROOT, RUNTIMES, TARGETS, children_of, require, until
from runtime_checks import get

SOURCES = ROOT / "tests/targets/python"
VERSIONS = ["3.10", "3.11", "3.12", "3.13"]
DEBIAN_MODULES = Path("/usr/lib/python3/dist-packages")
ENV = {"PYTHONPATH": f"{SOURCES}:{TARGETS}", "PYTHONDONTWRITEBYTECODE": "1"}


def interpreter(version):
    path = Path("/usr/bin/python3.11") if version == "3.11" else RUNTIMES / f"python-{version}/bin/python{version}"
    require(path.exists(), f"needs Python {version}; run tests/run")
    return path


def start(lab, script, version="3.11", prefix=()):
    process = lab.start(*prefix, interpreter(version), SOURCES / script, env=ENV)
    assert process.read_line() == "ready", process.log()
    return process


def serve(lab, version="3.11", options=(), prefix=()):
    require((DEBIAN_MODULES / "gunicorn").exists(), "needs gunicorn; run tests/run")
    # It imports pkg_resources, which 3.12 cannot run, only for workers that come in eggs.
    modules = lab.new_path("modules")
    modules.mkdir()
    os.symlink(DEBIAN_MODULES / "gunicorn", modules / "gunicorn")
    (modules / "pkg_resources.py").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = lab.start(*prefix, interpreter(version), "-m", "gunicorn", "--bind", f"fd://{listener.fileno()}",
                            *options, "shop:application", env={**ENV, "PYTHONPATH": f"{ENV['PYTHONPATH']}:{modules}"},
                            pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    until(lambda: process.poll() is not None or get(url) and children_of(process.pid), "gunicorn to serve")
    assert process.poll() is None, process.log()
    return process, url
