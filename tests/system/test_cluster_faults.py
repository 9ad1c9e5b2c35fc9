"""Whichever part of a cluster fails, what was captured is stored once, and each new signature is alerted once."""

import contextlib
import itertools
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from clerks import assert_refused
from clustering import open_cluster, open_trial
from faulting import EVER, Host, samples_in
from harness import Webhook, suspend, until

# The cases share a store, so each takes bugs that no other has had.
bugs = (int("67" + "".join(turns), 8) for turns in itertools.permutations("012345", 3))


@pytest.fixture(scope="module")
def trial():
    with open_trial() as trial:
        yield trial


@pytest.fixture
def cluster(lab, trial):
    with open_cluster(lab, trial) as cluster:
        yield cluster


def start_host(fleet, name):
    host = Host(fleet, name).start_agent("--flush", "1s", hz=499)
    host.wanderer.send_signal(signal.SIGSTOP)
    return host


@contextlib.contextmanager
def working(*hosts):
    """Otherwise they rest, or on a busy machine they would spool more than a test has time to send."""
    for host in hosts:
        host.wanderer.send_signal(signal.SIGCONT)
    yield
    for host in hosts:
        host.wanderer.send_signal(signal.SIGSTOP)


def await_profile(*hosts):
    """Until each has sealed a batch of samples that is not acknowledged yet."""
    def has_one(host):
        with contextlib.suppress(FileNotFoundError):
            return any(map(samples_in, host.backlog()))
    for host in hosts:
        until(lambda: has_one(host), "a profile on the spool")


def mend(cluster):
    cluster.trial.mend()
    cluster.await_databases()


def alerted_once(cluster, *filters):
    """Returns the number of signatures. A post may have been repeated, under its ID."""
    signatures = [crash["id"] for crash in cluster.crashes(*EVER, *filters)]

    def owed():
        return [alert for alert in cluster.query("alerts", "--limit", 0, *EVER)["alerts"]
                if alert["type"] == "crash.new" and alert["signature"]["id"] in signatures]
    until(lambda: all(alert["delivered"] for alert in owed()), "the alerts to be delivered")
    assert sorted(alert["signature"]["id"] for alert in owed()) == sorted(signatures)
    assert [len(set(cluster.alerts_of(signature))) for signature in signatures] == [1] * len(signatures)
    return len(signatures)


def test_an_aggregator_a_replica_and_postgres_fail_in_turn_under_load(cluster):
    trial, first = cluster.trial, cluster.members[0]
    hosts = [start_host(cluster, f"load-{number}") for number in range(2)] + [start_host(first, "load-alone")]
    used = []

    def die():
        used.append(next(bugs))
        for host in hosts:
            host.die(bug=used[-1])

    def kill(part):
        with working(*hosts):
            die()
            await_profile(hosts[0])
            trial.order("kill", part)
            die()
    kill(first.name)
    for host in hosts[:-1]:
        host.await_deaths()
        cluster.await_samples(1, "--host", host.name)
    kill("clickhouse-1-1")
    for host in hosts[:-1]:
        host.await_deaths()
    mend(cluster)
    kill("postgres")
    mend(cluster)
    with ThreadPoolExecutor() as threads:
        books = list(threads.map(Host.close_books, hosts))
    assert all(samples and deaths == len(used) for samples, deaths in books)
    assert alerted_once(cluster, "--host", "load-*") == len(used)


def test_two_aggregators_that_see_a_new_crash_at_once_alert_once(cluster):
    hosts = [start_host(member, f"race-{member.name}") for member in cluster.members]
    for _ in range(4):
        bug = next(bugs)
        for member in cluster.members:
            suspend(cluster.trial.pid_of(member.name))
        try:
            for host in hosts:
                host.die(bug=bug)
            until(lambda: all(host.backlog("*.crash") for host in hosts), "both crashes to wait")
        finally:
            for member in cluster.members:
                cluster.trial.signal(member.name, signal.SIGCONT)
        until(lambda: not any(host.backlog("*.crash") for host in hosts), "both crashes to be taken")
    assert alerted_once(cluster, "--host", "race-*") == 4
    for crash in cluster.crashes("--host", "race-*"):
        assert (crash["count"], crash["hosts"], len(cluster.alerts_of(crash["id"]))) == (2, 2, 1)


def test_another_aggregator_finishes_the_alert_of_one_that_dies_while_sending(lab, cluster):
    arrived, released = threading.Event(), threading.Event()

    class Stalling(Webhook.Handler):
        def send_response(self, status):
            if not arrived.is_set():
                arrived.set()
                released.wait()
            super().send_response(status)
    webhook = lab.webhook()
    webhook.RequestHandlerClass = Stalling
    sender = cluster.join("--webhook", webhook.url)
    start_host(sender, "stalled").die(bug=next(bugs))
    until(arrived.is_set, "the post")
    heir = cluster.join("--webhook", webhook.url)
    sender.kill()
    released.set()
    until(lambda: len(webhook.calls) > 1, "the post to be repeated")
    until(lambda: all(alert["delivered"] for alert in heir.query("alerts", "--host", "stalled")["alerts"]), "its end")
    assert len(webhook.calls) == 2 and len({call["headers"]["webhook-id"] for call in webhook.calls}) == 1


def test_an_alert_is_adopted_only_once_no_aggregator_has_its_channel(lab, cluster):
    failing, other = lab.webhook(), lab.webhook()
    failing.status = 503
    config = ("--config", cluster.trial.dir / "databases.conf")
    first = lab.aggregator(*config, "--webhook", failing.url)
    start_host(first, "orphan").die(bug=next(bugs))
    until(lambda: failing.calls, "a post")
    second, posts = lab.aggregator(*config, "--webhook", other.url), len(failing.calls)
    until(lambda: len(failing.calls) > posts + 1, "the post to be repeated")
    assert "alerts_adopted" not in second.process.log()
    first.process.stop()
    until(lambda: [call for call in other.calls + cluster.webhook.calls
                   if call["headers"]["webhook-id"] == failing.calls[0]["headers"]["webhook-id"]], "its adoption")


def test_a_replica_that_hangs_is_passed_over_and_answers_say_what_waits(cluster):
    member = cluster.members[0]
    frozen = re.findall(r"http://\S+", cluster.trial.settings())[3]
    suspend(cluster.trial.pid_of("clickhouse-2-2"))
    try:
        until(lambda: frozen in member.scraper().get("/healthz")[1], "it to be named")
        for _ in range(4):
            assert "has no quorum" in member.query("top")["scope"]["note"]
    finally:
        cluster.trial.signal("clickhouse-2-2", signal.SIGCONT)


def test_without_a_shard_profiles_spool_queries_say_so_and_alerts_go_on(cluster):
    trial = cluster.trial
    host = start_host(cluster, "no-clickhouse")
    for part in "clickhouse-1-1", "clickhouse-1-2":
        trial.order("kill", part)
    for command in "top", "stacks":
        assert_refused(cluster.cli(command), "ClickHouse")
    for part in "clickhouse-2-1", "clickhouse-2-2":
        trial.order("kill", part)
    cluster.await_database("clickhouse", False)
    assert all("ClickHouse" in member.scraper().await_health(503) for member in cluster.members)
    with working(host):
        await_profile(host)
    cluster.members[0].kill()
    cluster.members[0].start()
    host.die(2, bug=next(bugs))
    until(lambda: sum(crash["count"] for crash in cluster.crashes("--host", host.name)) == 2, "the deaths")
    assert alerted_once(cluster, "--host", host.name) == 1
    assert cluster.query("crash", cluster.crashes("--host", host.name)[0]["id"])["count"] == 2
    mend(cluster)
    assert all(host.close_books())


def test_without_postgres_all_spools_and_queries_say_so(cluster):
    host = start_host(cluster, "no-postgres")
    cluster.trial.order("stop", "postgres")
    host.die(2, bug=next(bugs))
    cluster.await_database("postgres", False)
    assert all("PostgreSQL" in member.scraper().await_health(503) for member in cluster.members)
    for command in "top", "crashes", "hosts":
        assert_refused(cluster.cli(command), "PostgreSQL")
    with working(host):
        await_profile(host)
    until(lambda: host.backlog("*.crash"), "a crash on the spool")
    mend(cluster)
    assert host.close_books()[1] == 2 and alerted_once(cluster, "--host", host.name) == 1
    for member in cluster.members:
        until(lambda: "postgres" not in member.scraper().get("/healthz")[1], "/healthz to recover")
