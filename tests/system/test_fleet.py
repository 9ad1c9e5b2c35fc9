"""The main job: nginx on several hosts, one aggregator, hot stacks, and one alert for one crash."""

import os
import signal

import pytest
from harness import TARGETS, Nginx, names, until

pytestmark = pytest.mark.usefixtures("needs_nginx")
HOSTS = ["web-1", "web-2", "web-3"]


def start_fleet(lab):
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url, scheme="tls+tcp")
    servers = [Nginx(lab) for _ in HOSTS]
    agents = [fleet.agent("--pid", server.process.pid, "--host-name", host, "--service", "nginx")
              for host, server in zip(HOSTS, servers)]
    for server in servers:
        server.await_traced()
        server.load()
    return webhook, fleet, servers, agents


def alerts_before_a_marker(fleet, webhook):
    """A channel's alerts go out in order, so once a later crash has alerted, no earlier alert is on its way."""
    fleet.watch(TARGETS / "crasher", "divide", options=("--service", "marker", "--host-name", "marker"))
    until(lambda: webhook.calls and webhook.calls[-1]["data"]["services"] == ["marker"], "the marker's alert")
    return webhook.calls[:-1]


def test_three_hosts_give_one_profile_one_signature_and_one_alert(lab):
    webhook, fleet, servers, agents = start_fleet(lab)
    for host in HOSTS:
        fleet.await_samples(1500, "--host", host)

    for server in servers:
        before = set(server.workers())
        assert server.get("crash") is None
        until(lambda: len(set(server.workers()) - before) == 1, "a new worker")
        server.await_traced()
    (signature,) = fleet.await_crashes(3)
    assert [agent.stop() for agent in agents] == [0, 0, 0]
    assert all(server.get("") for server in servers)

    assert (signature["count"], signature["hosts"], signature["services"]) == (3, 3, ["nginx"])
    assert (signature["title"], signature["state"]) == ("segfault in apply_discount", "new")
    (thread,) = fleet.query("crash", signature["id"])["latest"]["threads"]
    assert thread["crashed"] and thread["complete"]
    assert names(thread["frames"])[0] == "apply_discount"
    assert {"ngx_open_cached_file", "ngx_http_core_run_phases", "main"} <= set(names(thread["frames"]))

    coverage, functions = fleet.coverage(), fleet.functions()
    assert coverage["hosts"] == 3
    assert coverage["samples"] == sum(fleet.coverage("--host", host)["samples"] for host in HOSTS)
    assert coverage["truncated"] <= 0.005 * coverage["samples"]
    assert sum(row["self_percent"] for row in fleet.query("top", "--limit", "0")["functions"]) == pytest.approx(100)
    assert functions["ngx_process_events_and_timers"]["total_percent"] > 95
    for name in ["ngx_process_events_and_timers", "deflate", "writev"]:
        assert functions[name]["hosts"] == 3
        assert functions[name]["total_samples"] == sum(
            fleet.functions("--host", host)[name]["total_samples"] for host in HOSTS)
    assert all(names(stack["frames"])[-1] == "_start" for stack in fleet.stacks() if stack["complete"])

    (alert,) = alerts_before_a_marker(fleet, webhook)
    assert (alert["type"], alert["data"]["id"]) == ("crash.new", signature["id"])


def test_workers_shot_in_mid_request_share_one_signature(lab):
    webhook, fleet, servers, _ = start_fleet(lab)
    fleet.await_samples(500)
    for server in servers:
        for worker in server.workers():
            os.kill(worker, signal.SIGSEGV)
    (signature,) = fleet.await_crashes(6)
    assert (signature["count"], signature["hosts"], signature["kind"]) == (6, 3, "segfault")
    assert signature["title"].startswith("SIGSEGV sent to nginx by another process")
    assert len(alerts_before_a_marker(fleet, webhook)) == 1


def test_workers_of_a_reload_are_sampled_and_their_orderly_end_is_no_crash(lab, fleet):
    server = Nginx(lab)
    agent = fleet.attach(server.process.pid)
    server.await_traced()
    old = set(server.workers())
    server.process.send_signal(signal.SIGHUP)
    until(lambda: len(server.workers()) == 2 and not old & set(server.workers()), "the reload")
    server.load()
    fleet.await_function("deflate")
    assert server.process.stop() == 0
    assert agent.finish() == 0
    assert fleet.crashes() == []
