"""Under each fault, what was captured is stored once or counted as dropped. docs/faults.md has the method."""

import contextlib
import socket
import time

import fault_scenarios as scenarios
import pytest
from faulting import NOTHING_DROPPED, Clock, Host, address, alerting_fleet, check_alerts, environment, stored
from harness import PATIENCE, until
from soaking import Churn, read

HOUR = 3600


def test_kills_at_random_moments(lab):
    assert scenarios.kills(lab, 8)["deaths stored"] > 4


def test_packet_loss_and_partitions(lab):
    scenarios.bad_network(lab, 0)


def test_many_agents_reconnect_at_once(lab):
    scenarios.reconnections(lab, 30, 1000)


@pytest.mark.parametrize("scheme", ["tcp", "tls+tcp"])
def test_connections_that_break_at_random_bytes(lab, scheme):
    scenarios.broken_connections(lab, ["close", "reset", "half-open at the aggregator", "half-closed"] * 3, scheme)


def test_short_processes_of_many_builds_leave_no_descriptor_behind(lab):
    fleet = lab.aggregator("--cached-stacks", 16)  # so that its caches start afresh all the time
    churn = Churn(lab, fleet, 150)
    fleet.await_crashes(6)  # 24 builds at least
    churn.stop()
    for name, pid in churn.pids.items():
        until(lambda: read(pid)[2] <= churn.readings[name][0][2] + 12, f"the {name} to close its files")
    soak = churn.finish()
    assert (soak.stored_samples, soak.stored_deaths, soak.dropped) == (soak.samples, soak.deaths, NOTHING_DROPPED)


def test_peers_that_connect_and_say_nothing_hold_up_no_agent(lab):
    fleet = alerting_fleet(lab, scheme="tls+tcp")
    with contextlib.ExitStack() as peers:
        for start_of_a_hello in [b"", b"\x16\x03\x01\x02\x00\x01"] * 10:
            peers.enter_context(socket.create_connection(address(fleet))).sendall(start_of_a_hello)
        host = Host(fleet).start_agent()
        host.die(2)
        host.await_deaths()
        host.close_books()


def test_an_agent_leaves_a_listener_that_accepts_and_says_nothing(lab):
    fleet = alerting_fleet(lab, scheme="tls+tcp")
    fleet.kill()
    with socket.create_server(address(fleet)) as mute:
        host = Host(fleet).start_agent()
        connection = mute.accept()[0]
    with connection:
        fleet.start()
        host.die(2)
        host.await_deaths()
        host.close_books()


def test_agents_with_wrong_clocks_file_their_data_at_its_true_time(lab):
    fleet, start = alerting_fleet(lab, scheme="tls+tcp"), time.time()
    offsets = {"1970": 100 - int(start), "behind": -2 * HOUR, "ahead": 2 * HOUR, "stepping": 0}
    clocks = {name: Clock(lab, offset) for name, offset in offsets.items()}
    hosts = [Host(fleet, name, "--flush", "1s").start_agent(env=clock.env) for name, clock in clocks.items()]
    for bug, step in enumerate([0, -3 * HOUR, 100 - int(start), 5 * HOUR]):
        offsets["stepping"] = step
        clocks["stepping"].set(step)
        for host in hosts:
            host.die(bug=bug)
        for host in hosts:
            host.await_deaths()
    for host in hosts:
        host.stop()
    for listed in fleet.query("hosts")["hosts"]:
        assert abs(listed["clock_skew_seconds"] - offsets[listed["name"]]) < PATIENCE
    for host in hosts:
        host.drain()
        assert (host.stored(), host.dropped()) == (host.captured(), NOTHING_DROPPED)
    since_start = ("--since", f"@{int(start) - 1}", "--until", f"@{int(time.time()) + 2}")
    assert stored(fleet, when=since_start) == stored(fleet) and check_alerts(fleet) > 1


@pytest.mark.parametrize("first, then, restart", [(0, -2 * HOUR, False), ("1970", 0, False), (0, "1970", True)])
def test_a_step_of_the_aggregators_clock_loses_no_data_and_no_waiting_alert(lab, first, then, restart):
    first, then = (100 - int(time.time()) if offset == "1970" else offset for offset in (first, then))
    clock = Clock(lab, first)
    with environment(lab, clock.env):
        fleet = alerting_fleet(lab, "--alert-burst", 1, "--digest-delay", "2s", scheme="tls+tcp")
    fleet.webhook.status = 503
    host = Host(fleet).start_agent()
    for bug in range(2):  # one to be retried, and one for a digest
        host.die(bug=bug)
    until(lambda: "alert_failed" in fleet.process.log() and fleet.process.log().count("new_crash") == 2, "alerts")
    clock.set(then)
    if restart:
        fleet.kill()
        with environment(lab, clock.env):
            fleet.start()
    tries = len(fleet.webhook.calls)
    until(lambda: any(call["type"] == "crash.new" for call in fleet.webhook.calls[tries:]), "another try")
    fleet.webhook.status = 204
    host.die(bug=2)
    host.stop()
    host.drain()
    always = ("--since", "1970-01-01T00:00:01Z")
    assert stored(fleet, when=always) == host.captured()
    signatures = {crash["id"] for crash in fleet.crashes(*always)}
    until(lambda: signatures == {alert["id"] for call in fleet.webhook.calls if call["status"] == 204
                                 for alert in call["data"].get("alerts", [call["data"]])}, "all alerts")
    assert len(signatures) == 3
