"""The core handler names a death of .NET from its memory and files alone, as the tracer does."""

import pytest
from dotnet import ENVIRONMENT
from dotnet_deaths import (CYCLE, SMALL_HEAP, TITLES, assert_declined, assert_reaches_the_pools_root, beneath,
                           frame_of, line_of, longest_run, own)
from furniture import add_dotnet
from guest import Guest
from harness import Lab, names, until

INSTALL = "fleetstack-agent core-handler install"
VERSIONS = [8, 10]


@pytest.fixture(scope="module")
def booted():
    lab = Lab()
    try:
        yield Guest(lab, [], lambda root: add_dotnet(root, VERSIONS, "Deaths"))
    finally:
        lab.close()


def command(version, arguments):
    """Small stacks and a small heap make for a core that an emulated kernel can write."""
    settings = " ".join(f"{key}={value}" for key, value in {**ENVIRONMENT, **SMALL_HEAP}.items())
    return f"ulimit -s 1024; {settings} exec /net{version}/dotnet exec /net{version}/app/Deaths.dll {arguments}"


def assert_overflow_in_the_pool(crash):
    offender, *others = crash["threads"]
    run = longest_run(offender["frames"])
    assert crash["method"] == "core" and set(names(run["frames"])) == CYCLE and run["repeat"] > 5000
    assert own(beneath(offender["frames"], run))[-1] == "Shop.Program.Run.<lambda>"
    assert_reaches_the_pools_root(offender)
    assert {"Shop.Program.Main", "Shop.Program.Idle"} <= {name for other in others for name in own(other["frames"])}


@pytest.mark.parametrize("version", VERSIONS)
def test_each_kind_of_death_is_named_without_an_agent(guest, fleet, version):
    modes = ["declined", "async_void", "null", "hoard", "fail_fast", "native_fault", "pool_overflow"]
    guest.sh(INSTALL)
    for mode in modes:
        assert guest.run(command(version, mode)).returncode > 128
    fleet.drain()
    titles = {mode: TITLES[mode].replace(" in shop,", " in Deaths,") for mode in modes}
    assert fleet.counts() == {title: 1 for title in titles.values()}
    latest = fleet.latest()
    assert all(crash["method"] == "core" and crash["threads"][0]["complete"] for crash in latest.values())
    assert_declined(latest[titles["declined"]])
    assert frame_of(latest[titles["null"]]["threads"][0]["frames"], "Shop.Bugs.PriceOf")["line"] == line_of("price")
    assert latest[titles["fail_fast"]]["message"] == "the ledger is torn"
    assert_overflow_in_the_pool(latest[titles["pool_overflow"]])


@pytest.mark.parametrize("version", VERSIONS)
def test_an_overflow_is_named_while_the_agent_that_watched_it_is_stopped(guest, fleet, version):
    guest.sh(f"{INSTALL}; mkfifo /work/in")
    agent = fleet.agent("--match dotnet --crashes core --service shop --hz 19")
    pid = guest.start(f"sh -c '{command(version, 'pool_overflow told')} <>/work/in'", "/work/said")
    guest.await_success("grep -q ready /work/said")
    until(lambda: fleet.methods("shop"), "the agent to watch it")
    guest.sh(f"kill -STOP {agent}; echo >/work/in")
    guest.await_success(f"! grep -qs '^State:.[^Z]' /proc/{pid}/task/*/status")
    guest.sh(f"kill -CONT {agent}")
    fleet.await_crashes(1)
    guest.stop(agent)
    fleet.drain()
    assert fleet.counts() == {TITLES["pool_overflow"]: 1}
    assert_overflow_in_the_pool(fleet.only_crash()["latest"])
