import os
import shutil

import pytest
from guest import Guest, GuestFleet
from harness import Lab, require


@pytest.fixture(scope="session")
def booted():
    require(shutil.which("qemu-system-x86_64") and os.environ.get("GUEST_KERNEL") and os.environ.get("BUSYBOX"),
            "needs QEMU, a kernel named by GUEST_KERNEL and a static BUSYBOX; run tests/run")
    lab = Lab()
    try:
        yield Guest(lab)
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
