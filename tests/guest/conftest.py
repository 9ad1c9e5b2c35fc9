import pytest
from furniture import add_go, add_python, add_rust
from guest import Guest, GuestFleet
from harness import Lab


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
