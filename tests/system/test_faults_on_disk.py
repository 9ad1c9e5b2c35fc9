"""Full disks, damaged spools, and directories that are copied or shared."""

import functools
import re
import shutil

import pytest
from faulting import (NOTHING_DROPPED, Disk, Host, alerting_fleet, check_alerts, check_store, in_own_namespaces, run,
                      samples_in, stored)
from harness import BIN, reporters_logging_to, until


def fleet_on(lab, disk):
    fleet = alerting_fleet(lab)
    assert fleet.process.stop() == 0
    fleet.data = shutil.copytree(fleet.data, disk.path / "data")
    fleet.start()
    return fleet


def await_refusal(host, disk):
    """The log of the store may have room left, and a checkpoint gives more back."""
    until(lambda: disk.fill() or host.die() or "send_failed" in host.agent.log(), "a write to fail")


@pytest.mark.parametrize("restart", [None, "kill", "terminate"])
@in_own_namespaces
def test_an_aggregator_with_a_full_disk_answers_queries_and_resumes_unaided(lab, restart):
    disk = Disk(lab)
    fleet = fleet_on(lab, disk)
    host = Host(fleet).start_agent()
    host.die(2)
    host.await_deaths()
    check_alerts(fleet)
    await_refusal(host, disk)
    assert re.search(r"send_failed: .*disk is full.*has room", host.agent.log())
    if restart:
        getattr(fleet.process, restart)()
        fleet.process.finish()
        disk.fill()
        fleet.start()
    host.die(15)
    assert 2 <= host.stored()[1] < host.deaths and fleet.query("hosts")["hosts"] and fleet.query("alerts")["alerts"]
    disk.free()
    host.die(bug=255)
    host.await_deaths()
    host.close_books()
    check_alerts(fleet)
    check_store(fleet)


@pytest.mark.parametrize("full_at_start", [False, True])
@in_own_namespaces
def test_an_agent_with_a_full_disk_sends_from_memory_and_spools_again_unaided(lab, full_at_start):
    disk, fleet = Disk(lab), alerting_fleet(lab)
    host = Host(fleet, state=disk.path / "state")
    if full_at_start:
        disk.fill()
    host.start_agent()
    if not full_at_start:
        host.die(3)
        host.await_deaths()
    until(lambda: disk.fill() or "spool_failed" in host.agent.log(), "a write to fail")
    host.die(15)
    host.await_deaths()
    fleet.kill()
    host.die(3)
    disk.free()
    until(lambda: host.backlog() and host.backlog("*.crash"), "the spool to be written")
    fleet.start()
    host.close_books()
    check_alerts(fleet)


@pytest.mark.parametrize("end", ["terminate", "kill"])
@in_own_namespaces
def test_what_ends_with_an_agent_that_had_no_disk_and_no_aggregator_is_counted(lab, end):
    disk, fleet = Disk(lab), alerting_fleet(lab)
    host = Host(fleet, state=disk.path / "state")
    fleet.kill()
    disk.fill()
    host.start_agent()
    host.die(3)
    until(lambda: host.agent.log().count("info crash:") == 3 and not reporters_logging_to(host.agent.log_path),
          "the reports")
    getattr(host.agent, end)()
    host.agent.finish()
    disk.free()
    fleet.start()
    host.drain()
    assert host.dropped()["crashes"] == 3 and host.dropped()["samples"] > 0
    assert end == "kill" or host.dropped()["samples"] == host.captured()[0]


def spooled_host(fleet, profiles):
    fleet.kill()
    host = Host(fleet, "web-1", "--flush", "10ms").start_agent()
    host.die()
    until(lambda: len([file for file in host.backlog() if samples_in(file)]) >= profiles, "a backlog")
    host.stop()
    fleet.start()
    return host


def test_a_spool_with_a_file_cut_at_each_length_counts_each_and_sends_the_rest(fleet):
    host = spooled_host(fleet, 2)
    (crash,) = host.backlog("*.crash")
    profile = max(host.backlog(), key=samples_in)
    files = {"crash": crash.read_bytes(), "profile": profile.read_bytes()}
    for kind, content in files.items():
        for length in range(len(content)):
            (crash.parent / f"cut-{length}.{kind}").write_bytes(content[:length])
    # Without its header, a file's name tells only that it held a crash.
    lost = {"batches": len(files["crash"]) + len(files["profile"]), "crashes": len(files["crash"]),
            "samples": samples_in(profile) * (len(files["profile"]) - 56)}
    host.drain()
    assert (host.stored(), host.dropped()) == (host.captured(), lost)


def test_a_flipped_bit_in_a_header_loses_nothing_and_one_in_a_body_is_counted(fleet):
    host = spooled_host(fleet, 16)
    files = [file for file in host.backlog() if samples_in(file)][:16]
    lost = sum(map(samples_in, files[12:]))
    for file, (offset, bit) in zip(files, [(0, 0), (6, 7), (7, 0), (15, 7), (8, 0), (16, 3), (23, 7), (24, 0), (32, 0),
                                           (47, 7), (48, 0), (55, 7), (56, 0), (60, 4), (100, 2), (-1, 7)]):
        content = bytearray(file.read_bytes())
        content[offset] ^= 1 << bit
        file.write_bytes(content)
    host.drain()
    assert host.dropped() == {"batches": 4, "samples": lost, "crashes": 0}
    assert host.stored() == (host.captured()[0] - lost, 1)


def test_what_a_full_spool_dropped_is_counted_though_the_agent_is_killed(fleet):
    host = spooled_host(fleet, 8)
    fleet.kill()
    # With no flush to come, no batch reports the loss before the kill.
    host.agent = fleet.attach(host.parent.pid, "--host-name", host.name, "--flush", "1h", "--spool-limit", "16K",
                              state=host.state, hz=1)
    host.die(bug=1)
    until(lambda: len(host.backlog()) <= 2, "profiles to be dropped")
    host.agent.kill()
    until(lambda: not reporters_logging_to(host.agent.log_path), "the reporter to end")
    fleet.start()
    host.drain()
    assert host.dropped()["samples"] > 0
    assert host.stored() == (host.captured()[0] - host.dropped()["samples"], 2)


@functools.partial(in_own_namespaces, network=False)
def start_on_machine(host, machine_id):
    """Over /etc, as this machine may have no ID to mount another over."""
    etc = host.fleet.lab.new_path("etc")
    etc.mkdir()
    (etc / "machine-id").write_text(machine_id)
    run("mount", "--bind", etc, "/etc")
    host.start_agent()


def test_two_hosts_with_one_name_stay_apart_and_clones_of_one_lose_nothing(lab):
    fleet, hosts = alerting_fleet(lab), []
    for machine in ["a" * 32, "b" * 32, "b" * 32]:
        hosts.append(Host(fleet))
        start_on_machine(hosts[-1], machine)
    for host in hosts:
        host.die(3)
    for host in hosts:
        host.stop()
        host.drain()
    assert stored(fleet) == tuple(map(sum, zip(*(host.captured() for host in hosts))))
    listed = fleet.query("hosts")["hosts"]
    assert [(host["name"], host["dropped"]) for host in listed] == [("web-1", NOTHING_DROPPED)] * 2
    assert fleet.crashes()[0]["hosts"] == 2 and check_alerts(fleet) == 1


def test_a_cloned_state_directory_sends_its_backlog_once_and_each_clone_its_own(lab):
    fleet = alerting_fleet(lab)
    fleet.kill()
    original = Host(fleet).start_agent()
    original.die(14)
    original.stop()
    clone = Host(fleet, state=shutil.copytree(original.state, lab.new_path("clone")))
    fleet.start()
    for host in [original, clone]:
        host.start_agent()
    for host in [original, clone]:
        host.die(14, bug=0)
    for host in [original, clone]:
        host.stop()
        host.drain()
    assert stored(fleet) == tuple(map(sum, zip(original.captured(), clone.captured())))
    assert original.dropped() == NOTHING_DROPPED and check_alerts(fleet) == 1


def test_a_second_daemon_on_a_directory_by_any_path_leaves_the_first_undisturbed(lab):
    fleet = alerting_fleet(lab)
    host = Host(fleet).start_agent()
    host.die(2)
    links = lab.new_path("data-link"), lab.new_path("state-link")
    links[0].symlink_to(fleet.data)
    links[1].symlink_to(host.state)
    seconds = [lab.start(BIN / "fleetstack-aggregator", "--data-dir", links[0], "--listen", "tcp://127.0.0.1:0"),
               fleet.agent("--pid", host.parent.pid, "--host-name", "other", state=links[1])]
    host.die(2)
    for second in seconds:
        assert second.finish() == 1 and re.search("is in use by another process; fix: ", second.log())
    host.die(2)
    host.close_books()
    check_store(fleet)
