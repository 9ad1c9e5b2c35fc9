"""--all, and the OOM killer."""

import pytest
from harness import names, until

INSTALL = "fleetstack-agent core-handler install"
TIGHT = """mkdir -p /sys/fs/cgroup/shop.service; echo 24M >/sys/fs/cgroup/shop.service/memory.max
           printf '#!/bin/sh\\necho $$ >/sys/fs/cgroup/shop.service/cgroup.procs; exec "$@"' >/bin/tight
           chmod +x /bin/tight"""


def test_all_samples_old_and_new_processes_and_traces_only_what_is_named(guest, fleet):
    guest.sh(f"{INSTALL}; cp /bin/burner /work/newcomer; cp /bin/crasher /work/named")
    old = guest.start("burner split")
    fleet.agent("--all --hz 49 --match named --crashes trace")
    new, named = guest.start("/work/newcomer split"), guest.start("/work/named wait")
    for service in ["burner", "newcomer"]:
        fleet.await_function("burn_half", "--service", service)
    guest.await_success(f"grep -q 'TracerPid:.[1-9]' /proc/{named}/status")
    assert guest.sh("grep -ls 'TracerPid:.[1-9]' /proc/[0-9]*/status; :") == f"/proc/{named}/status"
    guest.sh(f"kill {old} {new}")
    coverage = fleet.coverage("--service", "burner")
    assert coverage["truncated"] <= coverage["samples"] / 20 + 1
    until(lambda: list(fleet.methods("named")) == ["trace"], "the status")
    assert list(fleet.methods("busybox")) == ["core"]
    until(lambda: {1, named} <= {row["pid"] for row in fleet.query("memory", "--limit", "0")["processes"]}, "memory")


def test_all_without_the_handler_says_that_crashes_are_missed(guest, fleet):
    fleet.agent("--all --hz 1")
    until(lambda: "core-handler install" in fleet.text("hosts"), "the note")
    assert list(fleet.methods("busybox")) == ["off"]


def test_an_oom_kill_has_its_stack_when_traced_and_is_an_event_otherwise(guest, fleet):
    guest.sh(f"{TIGHT}; {INSTALL}")
    agent = fleet.agent("--all --hz 1")
    assert guest.run("tight crasher hoard").returncode == 137
    event = fleet.only_crash()["latest"]
    assert (event["kind"], event["program"], event["method"], event["threads"]) == (
        "oom-kill", "crasher", "kernel-log", [])
    assert "Memory cgroup out of memory" in event["message"]
    guest.stop(agent)

    assert guest.run(fleet.agent_words("--crashes trace -- tight crasher hoard")).returncode == 137
    fleet.drain()
    traced = fleet.only_crash()
    assert (traced["count"], traced["latest"]["service"]) == (2, "shop")
    assert "hoard" in names(traced["latest"]["threads"][0]["frames"])


@pytest.mark.parametrize("crashes, method", [("trace", "trace"), ("core", "kernel-log")])
def test_an_oom_kill_shows_the_curve_of_a_process_that_never_saw_a_flush(guest, fleet, crashes, method):
    guest.sh(TIGHT)
    assert guest.run(fleet.agent_words(f"--flush 1h --crashes {crashes} -- tight grower leak 6")).returncode == 137
    fleet.drain()
    crash = fleet.only_crash()
    memory, limit = crash["memory"], 24 * 2 ** 20
    sizes = [point["high_bytes"] for point in memory["curve"]]
    assert (crash["latest"]["method"], memory["reaches_death"], memory["limit"]["bytes"]) == (method, True, limit)
    assert sizes == sorted(sizes) and sizes[0] < sizes[-1] <= limit
    assert limit / 2 < memory["at_kill"]["anonymous_bytes"] <= limit
    text = fleet.text("crash", crash["id"])
    assert "24.0 MiB │" in text and "│ limit" in text
    assert [row["state"] for row in fleet.query("memory")["processes"] if row["program"] == "grower"] == ["oom-killed"]


@pytest.mark.parametrize("wrapper", ["", "unshare -p -f -m sh -c 'mount -t proc proc /proc; \"$@\"' -"],
                         ids=["host", "container"])
def test_only_the_oom_killers_sigkill_is_a_crash(guest, fleet, wrapper):
    guest.sh(TIGHT)
    kill = "tight sh -c \"kill -9 \\$\\$\""
    guest.run(f"{wrapper} {fleet.agent_words('--')} sh -c '{kill}; tight crasher hoard; {kill}'")
    fleet.drain()
    crash = fleet.only_crash()
    assert (crash["kind"], crash["count"], crash["latest"]["program"]) == ("oom-kill", 1, "crasher")


@pytest.mark.parametrize("method", ["trace", "core"])
def test_each_victim_of_a_cgroups_kill_counts_once(guest, fleet, method):
    guest.sh(f"{TIGHT}; cd /sys/fs/cgroup/shop.service; echo 1 >memory.oom.group; echo 64M >memory.max")
    guest.run(fleet.agent_words(f"--crashes {method} -- sh -c 'tight crasher hoard_among 69; "
                                "while grep -q . /sys/fs/cgroup/shop.service/cgroup.procs; do sleep 0.1; done'"))
    guest.sh("echo 0 >/sys/fs/cgroup/shop.service/memory.oom.group")
    fleet.drain()
    assert sum(fleet.counts().values()) == 70
