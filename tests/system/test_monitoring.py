"""/metrics and /healthz of both daemons, and the alerting rules for them."""

import contextlib
import os
import re
import resource
import signal
import socket
from pathlib import Path

import pytest
from harness import BIN, PATIENCE, ROOT, TARGETS, children_of, free_port, require, until
from scraping import MONITORED, Scraper

RULES = ROOT / "deploy/prometheus/fleetstack.rules.yml"


@pytest.fixture
def promtool(lab):
    require(os.environ.get("PROMTOOL"), "needs promtool, named by PROMTOOL; run tests/run")

    def run(*arguments, **options):
        result = lab.run(os.environ["PROMTOOL"], *arguments, **options)
        assert result.returncode == 0, result.stdout + result.stderr
    return run


def has_library(pid):
    return "libmicrohttpd" in Path(f"/proc/{pid}/maps").read_text()


def test_both_daemons_count_what_they_do_and_promtool_accepts_it(lab, promtool):
    webhook = lab.webhook()
    webhook.status = 500
    fleet = lab.aggregator(*MONITORED, "--webhook", webhook.url)
    burner = lab.start(TARGETS / "burner", "split")
    crasher = lab.start(TARGETS / "crasher", "checkout", env={"WAIT": "1"})
    agent = fleet.attach(crasher.pid, "--pid", burner.pid, *MONITORED)
    central, local = Scraper(fleet.process), Scraper(agent)
    assert has_library(agent.pid) and not any(map(has_library, children_of(agent.pid)))
    crasher.send_line()
    fleet.only_crash()
    fleet.await_samples(20)
    burner.send_signal(signal.SIGSTOP)
    assert fleet.cli("top", role="agent").returncode == 1

    until(lambda: 0 < central.values()["samples_total"] == fleet.coverage()["samples"] ==
          local.values()['sent_total{kind="samples"}'] == local.values()["samples_total"], "the counts to agree")
    values = local.await_value('sent_total{kind="crashes"}')
    assert (values["connected"], values["rate_hertz"], values['dropped_total{kind="samples"}']) == (1, 997, 0)
    assert values["process_resident_memory_bytes"] > 2**20 and values["process_open_fds"] > 5
    channel = f'channel="{fleet.query("alerts")["alerts"][0]["channel"]}"'
    central.await_value(f'alert_attempts_total{{{channel},outcome="failed"}}')
    central.await_value('hosts{state="online"}')
    values = central.await_value(f"alerts_pending{{{channel}}}")
    assert values["crashes_total"] == values['calls_total{method="Top",status="PERMISSION_DENIED"}'] == 1
    assert values["batches_total"] > 0 and values["store_bytes"]
    central.await_value('call_seconds_count{method="Push"}', lambda count: count >= values["batches_total"])
    webhook.status = 204
    central.await_value(f'alert_attempts_total{{{channel},outcome="delivered"}}')
    central.await_value(f"alerts_pending{{{channel}}}", lambda count: count == 0)

    served = set()
    for daemon in central, local:
        assert daemon.get("/healthz") == (200, "ok\n")
        text = daemon.get("/metrics")[1]
        assert daemon.response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert webhook.url not in text
        promtool("check", "metrics", input=text)
        served |= set(re.findall(r"^# TYPE (\S+)", text, re.M))
    used = re.findall(r"\b((?:fleetstack|process)_\w+?)(?:_bucket)?\b", RULES.read_text())
    assert used and not set(used) - served
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert not [name for name in served if f"`{re.sub('^fleetstack_(agent|aggregator)_', '', name)}`" not in manual]

    # The spool is for this, so the agent is well.
    fleet.kill()
    burner.send_signal(signal.SIGCONT)
    local.await_value("connected", lambda value: value == 0)
    assert local.await_value("spool_batches")["spool_bytes"] and local.get("/healthz")[0] == 200


def test_the_rules_are_valid_and_fire(promtool):
    promtool("check", "rules", RULES)
    promtool("test", "rules", Path(__file__).parent / "prometheus_rules.yml")


def test_nothing_is_served_or_loaded_until_it_is_configured(lab, fleet):
    config = lab.new_path("config")
    config.write_text("")
    agent = fleet.agent("--match", lab.copy("burner").name, "--config", config)
    until(lambda: fleet.query("hosts")["hosts"], "the agent")
    assert not has_library(agent.pid) and not has_library(fleet.process.pid)

    def reload(text, count):
        config.write_text(text)
        agent.send_signal(signal.SIGHUP)
        until(lambda: agent.log().count("reloaded:") == count, "the reload")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        reload(f"metrics-listen = {address}\n", 1)
        assert "Address already in use; fix: give --metrics-listen" in agent.log()
        refused = lab.run(BIN / "fleetstack-aggregator", "--data-dir", lab.new_path("data"), "--listen",
                          "tcp://127.0.0.1:0", "--metrics-listen", address)
        assert refused.returncode == 1 and "Address already in use" in refused.stderr
    reload("metrics-listen = localhost:0\n", 2)
    scraper = Scraper(agent)
    assert scraper.get("/healthz")[0] == 200
    reload("", 3)
    with pytest.raises(ConnectionRefusedError):
        scraper.get("/healthz")


@pytest.mark.parametrize("option, value", [
    *(("--metrics-listen", text) for text in ["9411", ":9411", "127.0.0.1:70000", "[::1:1", "http://127.0.0.1:1"]),
    *(("--cpu-budget", text) for text in ["-1", "nan", "1e9", "5%%", "%", "1.2.3"])])
def test_a_bad_value_is_refused(lab, option, value):
    result = lab.run(BIN / "fleetstack-agent", "--check-config", f"{option}={value}")
    assert result.returncode == 2 and "fix: write" in result.stderr


def test_connections_are_bounded_and_idle_ones_end(lab):
    fleet = lab.aggregator(*MONITORED)
    scraper = Scraper(fleet.process)
    assert scraper.get("/")[0] == 404 and scraper.get("/metrics", "POST")[0] == 405
    assert scraper.get("/healthz", "HEAD") == (200, "")
    with contextlib.suppress(ConnectionError):
        assert scraper.get("/healthz", headers={"Padding": "x" * 30000})[0] == 431

    with contextlib.ExitStack() as stack:
        def connect():
            return stack.enter_context(socket.create_connection(
                ("127.0.0.1", scraper.port), PATIENCE, source_address=("127.0.0.2", 0)))
        idle = [connect() for _ in range(16)]
        with contextlib.suppress(ConnectionError):
            one_more = connect()
            one_more.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            assert one_more.recv(100) == b""
        assert scraper.get("/healthz")[0] == 200
        assert [each.recv(100) for each in idle] == [b""] * 16


def test_health_fails_with_the_reason_on_a_full_disk_and_recovers(lab):
    disk = lab.new_path("disk")
    disk.mkdir()
    require(lab.run("unshare", "--mount", "true").returncode == 0, "needs namespaces")
    own_disk = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=8m none "$0" && exec "$@"', disk]
    holder = lab.start(*own_disk, "sh", "-c", "echo; exec cat")
    holder.read_line()
    inside, outside = ["nsenter", "--mount", "--target", holder.pid], Path(f"/proc/{holder.pid}/root{disk}")
    url = f"tcp://127.0.0.1:{free_port()}"
    central = Scraper(lab.start(*inside, BIN / "fleetstack-aggregator", "--data-dir", disk / "data", "--listen", url,
                                *MONITORED))
    local = Scraper(lab.start(*inside, BIN / "fleetstack-agent", "--server", url, "--state-dir", disk / "state",
                              "--token-file", disk / "data/agent.token", "--match", lab.copy("burner").name,
                              "--no-kernel-frames", *MONITORED))
    local.await_value("connected")
    with pytest.raises(OSError):
        (outside / "filler").write_bytes(bytes(9 << 20))
    for daemon in central, local:
        assert re.search(r"^disk: \S+ is full; fix: ", daemon.await_health(503), re.M)
        assert daemon.values()["healthy"] == 0
    (outside / "filler").unlink()
    for daemon in local, central:
        daemon.await_health(200)
        assert daemon.process.stop() == 0


def test_health_fails_while_writes_do_or_the_token_is_refused(lab):
    fleet = lab.aggregator(*MONITORED)
    agent = fleet.agent("--pid", lab.start(TARGETS / "burner", "split").pid, *MONITORED)
    central, local = Scraper(fleet.process), Scraper(agent)
    for daemon, reason in (local, "spool: "), (central, "store: the store failed"):
        limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
        assert daemon.await_health(503).startswith(reason)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
        daemon.await_health(200)
    agent.stop()
    stranger = lab.aggregator().agent("--match", lab.copy("burner").name, *MONITORED, url=fleet.url)
    assert Scraper(stranger).await_health(503).startswith("uplink: ")
