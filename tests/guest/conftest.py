import shutil

import pytest
import subject_go
import subject_rust
from guest import Guest, GuestFleet
from harness import ROOT, TARGETS, Lab


def add_python(root):
    shutil.copytree("/usr/lib/python3.11/encodings", root / "usr/lib/python3.11/encodings",
                    ignore=shutil.ignore_patterns("cp*", "iso*", "mac*"))
    (root / "usr/lib/python3.11/lib-dynload").mkdir()
    for file in ["/usr/bin/python3.11", TARGETS / "ledger.abi3.so", ROOT / "tests/targets/python/seesaw.py"]:
        shutil.copy(file, root / "bin")
    return ["/usr/bin/python3.11"]


def add_rust(root):
    """The programs `unwinder` and `aborter`, which differ in what a panic does."""
    builds = {"unwinder": [], "aborter": [subject_rust.ABORT]}
    return [shutil.copy(subject_rust.program("bugs", *options), root / "bin" / name)
            for name, options in builds.items()]


def add_go(root):
    return [shutil.copy(subject_go.program("mixed", "debian"), root / "bin/mixed")]


@pytest.fixture(scope="session")
def booted():
    lab = Lab()
    try:
        yield Guest(lab, furnish=lambda root: add_python(root) + add_rust(root) + add_go(root))
    finally:
        lab.close()


@pytest.fixture
def guest(booted):
    booted.reset()
    yield booted
    print(booted.run("cat /work/*.log; dmesg -c | grep fleetstack").stdout)


@pytest.fixture
def fleet(guest):
    return GuestFleet(guest)
