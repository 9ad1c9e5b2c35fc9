"""The same spools go to an SQLite store and to a cluster, over TLS, and every fleet command is asked of both."""

import collections
import datetime
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from clerks import CLI, Operator, assert_refused, parsed
from clustering import AGGREGATOR, Cluster, open_trial
from faulting import CHURNER
from harness import TARGETS, Aggregator, free_port, open_lab, until
from made_profiles import deliver, many_stacks
from stripping import Build, upload
from test_export import pprof

HOUR = 3600
DEATHS = 4
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
# Each store dates a batch as it arrives. So times differ by the delays on the way, and what is reckoned from them too.
RECKONED = re.compile(r"cores|(span|skew|judged)_seconds|per_second|curve|trend|timeline|^unjudged$")
OF_A_PROCESS = ("pid", "host", "service", "release", "size_bytes", "parts")
OF_THE_ARRIVAL = re.compile(r"alerts\.(id|time|.*_at)|hosts\.(first|last)_seen|history\.time|baselines\.(since|until)")

Stores = collections.namedtuple("Stores", "single cluster build states range")


class Recorder(Aggregator):
    """No aggregator: its agents leave all on their spools."""

    def __init__(self, fleet):
        self.lab, self.data, self.url, self.states = fleet.lab, fleet.data, f"tcp://127.0.0.1:{free_port()}", []

    def drain(self, state, url=None):
        self.states.append(state)
        return self.lab.run("true")

    def record(self, host, release, *command, options=(), batches=0):
        state = self.lab.new_path("state")
        agent = self.agent("--host-name", host, "--service", "shop", "--release", release,
                           "--label", f"zone={host[-1]}", "--flush", "500ms", *options, "--", *command,
                           state=state, detailed=True)
        if batches:
            until(lambda: len(list(state.glob("spool/*.profile"))) >= batches, "some batches")
            agent.terminate()
        self.states.append(state)
        return agent, state


def record_input(recorder, build):
    runs = []
    for death in [("web-1", "1", build.stripped, "price"), ("web-1", "1", CHURNER, "stumble", 668),
                  ("web-2", "2", CHURNER, "stumble", 668), ("web-2", "2", CHURNER, "stumble", 2423)]:
        runs.append(recorder.record(*death))
        until(lambda: list(runs[-1][1].glob("*/*.crash")), "a report")
        time.sleep(1.5)  # not a wait: so far apart, no delay on the way changes their order
    runs += [recorder.record("web-1", "1", TARGETS / "thrower", "storm", 10 ** 9, options=["--exceptions"], batches=2),
             recorder.record("web-1", "1", build.stripped, batches=2),
             recorder.record("web-2", "2", TARGETS / "grower", "leak", 4, batches=5)]
    for agent, _ in runs:
        agent.finish()
    # In the middle of 5-minute steps, so that no delay on the way moves one into the next.
    middle = time.time() % 300 + 150
    for number in range(1, 7):
        stacks = many_stacks(200, depth=12, functions=150)
        stacks[("main", "it's \\ 100% \"odd\"\t; DROP TABLE é", ("Shop.Pay", "dotnet"))] = 3000 * (number % 2) + number
        stacks[(None, "cut_short")] = number
        stacks[("main", "spin")] = 90000 if number == 4 else 1
        deliver(recorder, stacks, f"db-{number}", "o'ledger", str(number % 2 + 1),
                ages=[middle, middle + 600, middle + 3 * HOUR, middle + 50 * HOUR])


def replay(fleet, states):
    """At once, which a cluster stores in few blocks. A drain may give up while the aggregator is busy."""
    def drain(state):
        until(lambda: fleet.drain(state).returncode == 0, "the spool to empty")
    with ThreadPoolExecutor(len(states)) as threads:
        list(threads.map(drain, [shutil.copytree(state, fleet.lab.new_path("state")) for state in states]))


@pytest.fixture(scope="module")
def stores():
    with open_trial("--tls", "--replicas", 1) as trial, open_lab() as lab:
        cluster, build = Cluster(lab, trial), Build(lab)
        single = lab.aggregator("--webhook", trial.webhook.url, "--alert-burst", 100000)
        recorder = Recorder(single)
        record_input(recorder, build)
        cluster.await_databases()
        for fleet in single, cluster:
            for state in recorder.states[:DEATHS]:  # which of two is first shows in their signature
                replay(fleet, [state])
            replay(fleet, recorder.states[DEATHS:] + recorder.states[-2:])
        end = time.time() // HOUR * HOUR + 2 * HOUR
        yield Stores(single, cluster, build, recorder.states, ("--since", int(end - 72 * HOUR), "--until", int(end)))


def differences(left, right, exact, path=""):
    if not exact and (RECKONED.search(path) or OF_THE_ARRIVAL.fullmatch(path)):
        return []
    if isinstance(left, dict) and isinstance(right, dict) and left.keys() == right.keys():
        return [found for key in left
                for found in differences(left[key], right[key], exact, f"{path}.{key}".lstrip("."))]
    if isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        return [found for pair in zip(left, right) for found in differences(*pair, exact, path)]
    if isinstance(left, str) and isinstance(right, str) and TIME.fullmatch(left) and TIME.fullmatch(right):
        apart = datetime.datetime.fromisoformat(left) - datetime.datetime.fromisoformat(right)
        return [(path, left, right)] * (abs(apart.total_seconds()) > 30 * (not exact))
    return [(path, left, right)] * (left != right)


def questions(fleet):
    """With the key of what each must have found."""
    ledger, every = ("--service", "o'ledger"), ("--limit", 0)
    yield from [
        ("hosts", "hosts"), ("functions", "top", *every), ("functions", "top", "--sort", "total", "--kernel"),
        ("functions", "top", "--host", "db-[12]", "--release", 2), ("functions", "top", "--label", "zone=1"),
        ("functions", "top", "--focus", "*odd*", "--ignore", "cut_short"),
        *[("groups", "top", "--by", key) for key in ("host", "service", "release", "thread", "zone")],
        ("stacks", "stacks", *every), ("stacks", "stacks", "--deepest"), ("stacks", "stacks", "--lines"),
        ("stacks", "stacks", "--by", "host", "--limit", 200),
        ("callers", "callers", "Shop.Pay"),
        ("callees", "callees", "main"), ("functions", "diff", *ledger, "--base", "release=1", "--new", "release=2"),
        ("functions", "diff", "--base", "host=db-3", "--new", "host=db-5"), ("releases", "releases", *ledger),
        ("outliers", "outliers", *ledger), ("exceptions", "exceptions", *every), ("processes", "memory", *every),
        ("crashes", "crashes", *every), ("crashes", "crashes", "--host", "web-2"), ("alerts", "alerts", *every),
        ("services", "overview", *every), ("missing", "symbols", "missing"),
        ("scope", "top", "--service", "none' OR 1 --")]
    for crash in fleet.crashes():
        yield from [("latest", "crash", crash["id"]), ("occurrences", "crash", crash["id"], "--list")]


def folded(fleet, range):
    return fleet.text("export", "--format", "folded", *range)


def pprof_traces(fleet, range):
    path = fleet.lab.new_path("profile")
    assert fleet.cli("export", "--format", "pprof", "-o", path, *range).returncode == 0
    return sorted(pprof(fleet.lab, "-traces", path).split("-----------+")[1:])


def flame_boxes(fleet, range):
    return re.findall(r"<title>.*?</title>", fleet.text("flame", "--format", "svg", "-o", "-", *range))[1:]


def compare(stores, other, exact=False):
    found = []
    for fleet in stores.single, other:
        until(lambda: all(alert["delivered"] for alert in fleet.query("alerts")["alerts"]), "the alerts to be sent")
    for key, *words in questions(stores.single):
        left, right = (fleet.query(*words, *stores.range) for fleet in (stores.single, other))
        for answer in (left, right) if key == "processes" and not exact else ():  # growth, and so rank, are reckoned
            answer[key] = sorted([row[name] for name in OF_A_PROCESS] for row in answer[key])
        for answer in (left, right) if words[0] == "overview" and not exact else ():  # so are cores
            answer["growing"] = answer["totals"]["growing"] = None
            answer[key].sort(key=lambda row: row["service"])
        found += [(words, "nothing in", key, list(left))] * (not left.get(key))
        found += [(words, *difference) for difference in differences(left, right, exact)[:3]]
    for write in folded, pprof_traces, flame_boxes:
        left, right = (write(fleet, stores.range) for fleet in (stores.single, other))
        assert left and left == right
    assert not found, "\n".join(str(line)[:290] for line in found)


def test_every_question_has_the_same_answer(stores):
    compare(stores, stores.cluster)


def test_and_again_after_the_same_changes(stores):
    first, second, third = (crash["id"] for crash in stores.single.crashes())
    for fleet in stores.single, stores.cluster:
        assert upload(fleet, stores.build.debug)[0]["crashes_named"] == 1
    for words in [("resolve", first), ("mute", second), ("mute", third), ("unmute", third),
                  ("note", first, "It's 'so'."), ("baseline", "--for", "1h", "--service", "shop"),
                  ("hosts", "forget", "db-6"), ("alerts", "test")]:
        for fleet in stores.single, stores.cluster:
            result = fleet.cli(*words, role="operator")
            assert (result.returncode, result.stderr) == (0, "")
    compare(stores, stores.cluster)


def test_and_after_a_migration_that_was_cut_short(stores):
    single, lab = stores.single, stores.single.lab
    token = lab.new_path("token")
    for words in ("create", "--role", "reader", "--name", "gone", "-o", token), ("revoke", "gone"):
        assert single.cli("token", *words, role="operator").returncode == 0
    with open_trial("--shards", 1, "--replicas", 1, "--aggregators", 0) as trial:
        cluster, config = Cluster(lab, trial), ("--config", trial.dir / "databases.conf")
        migrate = (AGGREGATOR, "migrate", single.data, *config)
        assert_refused(lab.run(*migrate), "stop its aggregator first")
        until(lambda: all(alert["delivered"] for alert in single.query("alerts")["alerts"]), "the alerts to be sent")
        single.process.stop()
        cut = lab.start(*migrate)
        cut.stdout.close()
        assert cut.finish() != 0
        early = lab.run(AGGREGATOR, *config, "--data-dir", lab.new_path("data"), "--listen", "tcp://127.0.0.1:0")
        assert early.returncode == 1 and "has not finished" in early.stderr
        result = lab.run(*migrate)
        assert result.returncode == 0 and re.search(r"\d+ of \d+\n.*Copied", result.stdout, re.S), result
        assert "already" in lab.run(*migrate).stdout

        single.start()
        heir, posts = lab.aggregator(*config, *single.options), stores.cluster.webhook.calls
        posts.clear()
        compare(stores, heir, exact=True)
        for name in "authority.pem", "agent.token", "reader.token", "operator.token":
            assert (heir.data / name).read_text() == (single.data / name).read_text()
        assert_refused(lab.run(CLI, "hosts", "--server", heir.url, "--token-file", token), "was revoked")
        tokens = [parsed(fleet.cli("token", "list", "--json", role="operator"))["tokens"] for fleet in (single, heir)]
        assert tokens[0] == tokens[1] != []
        assert cluster.audit() == Operator(single).audit()

        # What was delivered before counts once, and what is new gets numbers of its own.
        samples = heir.coverage(*stores.range)["samples"]
        replay(heir, stores.states[-1:] + stores.states[:1])
        deliver(heir, {("main", "later"): 7}, "db-7")
        assert heir.coverage(*stores.range)["samples"] == samples + 7
        heir.watch(CHURNER, "stumble", 3402)
        until(lambda: posts, "an alert")
        assert [post["data"]["title"] for post in posts] == ["segfault in south"]
        heir.process.stop()


@pytest.mark.parametrize("option, words", [
    ("--postgres-password-file", r"PostgreSQL.*password"), ("--clickhouse-password-file", r"ClickHouse.*[Pp]assword"),
    ("--postgres-tls-ca", r"PostgreSQL.*certificate"), ("--clickhouse-tls-ca", r"ClickHouse.*certificate")])
def test_a_wrong_password_or_authority_is_named(stores, option, words):
    lab, trial = stores.single.lab, stores.cluster.trial
    password = lab.new_path("wrong")
    password.write_text("hunter2\n")
    wrong = password if "password" in option else stores.single.data / "authority.pem"
    aggregator = lab.start(AGGREGATOR, "--config", trial.dir / "databases.conf", option, wrong,
                           "--data-dir", lab.new_path("data"), "--listen", "tcp://127.0.0.1:0")
    until(lambda: aggregator.poll() is not None or "listening" in aggregator.log(), "its start to end")
    aggregator.stop()
    assert re.search(words, aggregator.log()) and "hunter2" not in aggregator.log(), aggregator.log()
