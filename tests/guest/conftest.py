import pytest
from guest import Guest, GuestFleet
from harness import Lab


@pytest.fixture(scope="session")
def booted():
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
