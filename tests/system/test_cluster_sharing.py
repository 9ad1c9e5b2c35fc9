"""Aggregators of a cluster keep nothing to themselves: keys, symbols, rules, the audit log, and their agents."""

import json
import shutil
import signal

import pytest
from clerks import CLI, Operator, assert_refused, await_log, hire, inspectors_of, output_of, parsed, tell
from clustering import AGGREGATOR, open_cluster, open_trial
from faulting import Host
from harness import TARGETS, names, until
from stripping import Build, report, upload
from wiretap import Wiretap


@pytest.fixture(scope="module")
def trial():
    with open_trial("--shards", 1, "--replicas", 1) as trial:
        yield trial


@pytest.fixture
def cluster(lab, trial):
    with open_cluster(lab, trial) as cluster:
        yield cluster


def desk(member, host, service="desk", **options):
    """A clerk on a host whose agent knows only that aggregator."""
    clerk = hire(member.lab, "idle")
    clerk.agent = Operator(member).agent(host, "--match", clerk.name, "--service", service, **options)
    until(lambda: member.query("hosts", "--host", host)["hosts"][0]["services"], "its service")
    return clerk


def audited(cluster, count, **fields):
    def lines():
        found = [line for line in cluster.audit() if fields.items() <= line.items()]
        return len(found) >= count and found
    return until(lines, f"{count} lines in the audit log")


def test_a_new_aggregator_has_the_authority_and_tokens_and_keeps_what_it_had(lab, cluster):
    first, second = cluster.members
    alone = lab.aggregator(scheme="tls+tcp")
    alone.kill()
    own = (alone.data / "authority.pem").read_text()
    alone.options = ("--config", cluster.trial.dir / "databases.conf")
    alone.start()
    for name in "authority.pem", "agent.token", "reader.token", "operator.token":
        assert len({(each.data / name).read_text() for each in (first, second, alone)}) == 1
    assert [path.read_text() for path in alone.data.glob("authority.pem.replaced-*")] == [own]
    assert lab.run(CLI, "hosts", "--server", alone.url, "--token-file", cluster.data / "reader.token").returncode == 0


def test_the_authority_is_replaced_on_one_aggregator_for_all(lab, cluster):
    first, other = cluster.members[0], cluster.join(scheme="tls+tcp")
    old = shutil.copy(first.data / "reader.token", lab.dir)

    def accepts(token):
        return lab.run(CLI, "hosts", "--server", other.url, "--token-file", token).returncode == 0
    (first.data / "authority.pem").rename(first.data / "authority.previous.pem")
    first.reload()
    until(lambda: (other.data / "reader.token").read_text().count("BEGIN") == 2, "both certificates")
    until(lambda: "info reloaded" in first.log(), "the reload to end")
    assert accepts(old) and accepts(first.data / "reader.token")
    (first.data / "authority.previous.pem").unlink()
    first.reload()
    until(lambda: not accepts(old), "the new authority to sign")
    assert accepts(first.data / "reader.token") and not list(other.data.glob("*.replaced-*"))


def test_symbols_uploaded_through_one_name_and_regroup_on_all(lab, cluster):
    first, second = cluster.members
    build, later = Build(lab), Build(lab, "till-next")

    def crash(member, program, count):
        member.watch(program, "price", options=("--service", "till"))
        return until(lambda: sum(each["count"] for each in member.crashes("--service", "till")) == count and
                     member.crashes("--service", "till"), "the crash")
    (known,) = crash(second, build.stripped, 1)
    busy = second.agent("--pid", lab.start(build.stripped).pid, "--service", "busy-till")
    second.await_samples(50, "--service", "busy-till")
    busy.stop()
    assert "ring_up" not in second.functions("--service", "busy-till")

    assert upload(first, build.debug, later.debug)[0]["crashes_named"] == 1
    assert "ring_up" in second.functions("--service", "busy-till")
    assert names(report(second, known["id"]))[0] == "write_price"
    (again,) = crash(second, later.stripped, 2)
    assert (again["id"], again["title"]) == (known["id"], "segfault in write_price")
    assert upload(second, build.debug)[0]["was_known"]

    second.kill()
    shutil.rmtree(second.data)
    second.start()
    assert names(report(second, known["id"]))[0] == "write_price"
    assert len(set(until(lambda: cluster.alerts_of(known["id"]), "the alert"))) == 1


def test_symbols_of_several_parts_arrive_whole(cluster):
    first, second = cluster.members
    (outcome,) = upload(first, AGGREGATOR)
    assert outcome["build_id"] in second.text("symbols", "list")
    copies = {(member.data / "cache/symbols" / outcome["build_id"]).read_bytes() for member in cluster.members}
    assert len(copies) == 1 and len(copies.pop()) > 1 << 20


def test_an_aggregator_with_outdated_rules_leaves_crashes_to_the_others(lab, cluster):
    first = cluster.members[0]
    newer = cluster.join("--skip-function", "die")
    assert "groups them by other rules" in first.scraper().await_health(503)
    before = first.scraper().values().get("crashes_total")
    host = Host(first, "ruled", "--server", newer.url).start_agent()
    host.die(2, bug=1)
    host.await_deaths()
    assert first.scraper().values().get("crashes_total") == before
    host.close_books()
    newer.kill()
    cluster.join().kill()
    for member in cluster.members:
        until(lambda: "other rules" not in member.scraper().get("/healthz")[1], "the rules to agree again")


def test_an_inspection_reaches_an_agent_of_another_aggregator(cluster):
    first, second = cluster.members
    clerk, operator = desk(second, "far"), Operator(first)
    assert "idle_at_desk" in names(operator.ask("threads", "--host", "far", clerk.pid)["threads"][1]["frames"])
    assert operator.ask("sample", "--host", "far", clerk.pid, "-s", 3, "-i", 5)["samples"] == 3
    cli = operator.start("catch", "--host", "far", "--on", "SIGUSR1", clerk.pid, "--json")
    await_log(cli, "Waiting")
    tell(clerk, "raise")
    assert json.loads(output_of(cli))["host"] == "far"
    assert_refused(operator.run("threads", "--host", "far", 1), "is not watched")
    assert_refused(operator.run("threads", "--host", "far", clerk.pid, role="reader"), "needs the role operator")

    lines = audited(cluster, 9, host="far")
    assert [line["outcome"] for line in lines] == ["started", "done"] * 3 + ["started", "refused", "refused"]
    assert (lines[1]["user"], lines[1]["token"], lines[1]["pids"]) == ("ada", "operator", [clerk.pid])
    clerk.agent.kill()
    until(lambda: "is offline" in operator.run("ps", "--host", "far").stderr, "the host to be offline")


def test_a_fleet_wide_inspection_takes_in_the_agents_of_all(cluster):
    first, second = cluster.members
    operator = Operator(first)
    clerks = [desk(first, "near-1", "shop"), desk(second, "far-1", "shop")]
    desk(second, "far-2", "shop", allow=False)
    answer = operator.ask("ps", "--service", "shop")
    assert sorted(process["pid"] for process in answer["processes"]) == sorted(clerk.pid for clerk in clerks)
    assert [entry["host"] for entry in operator.ask("threads", "--service", "shop")["left_out"]] == ["far-2"]

    cli = operator.start("catch", "--service", "shop", "--on", "SIGUSR1", "--count", 2, "--json")
    await_log(cli, "armed in 2 processes on 2 hosts")
    tell(clerks[1], "raise")
    assert json.loads(cli.read_line())["host"] == "far-1"
    clerks.append(desk(cluster.join(), "late-1", "shop"))
    await_log(cli, f"PID {clerks[2].pid} on late-1 is armed")
    tell(clerks[2], "raise")
    assert json.loads(output_of(cli))["host"] == "late-1"
    assert not any(inspectors_of(clerk.agent) for clerk in clerks)
    (start,) = [line for line in audited(cluster, 1, service="shop", outcome="started") if "catch" in line["what"]]
    assert sorted(line.get("host", "") for line in audited(cluster, 4, id=start["id"], outcome="done")) == [
        "", "far-1", "late-1", "near-1"]


def test_an_inspection_ends_on_both_sides_when_either_goes(cluster):
    first, second = cluster.members
    clerk = desk(second, "cut")

    def catch():
        until(lambda: Operator(first).pids("cut"), "the agent to connect")
        cli = Operator(first).start("catch", "--host", "cut", "--on", "SIGUSR1", clerk.pid)
        await_log(cli, "Waiting")
        return cli
    for end, lines in [(lambda cli: cli.send_signal(signal.SIGINT), 2), (lambda cli: cli.kill(), 4),
                       (lambda cli: first.kill(), 5)]:
        end(catch())
        until(lambda: not inspectors_of(clerk.agent), "the inspector to end")
        audited(cluster, lines, host="cut", process=str(clerk.pid))
    first.start()
    cli = catch()
    second.kill()
    assert output_of(cli, 1) == "" and "the aggregator that the agent was connected to has gone" in cli.log()
    assert [line["outcome"] for line in audited(cluster, 7, host="cut", process=str(clerk.pid))] == [
        "started", "cancelled", "started", "abandoned", "started", "started", "failed"]


def test_an_agent_behind_a_balancer_may_post_to_another_aggregator_than_it_polls(cluster):
    first, second = cluster.members
    balancer = Wiretap(second)
    clerk = desk(second, "balanced", url=balancer.url)
    until(lambda: Operator(second).pids("balanced"), "the agent to connect")

    def posts():
        return first.scraper().values().get('calls_total{method="Post",status="OK"}', 0)
    before, balancer.port = posts(), int(first.url.rpartition(":")[2])
    for member in cluster.members:
        assert Operator(member).pids("balanced") == [clerk.pid]
    until(lambda: posts() >= before + 2, "the posts to be counted, which is after they are passed on")
    balancer.close()


def test_a_revoked_token_loses_its_inspection_on_another_aggregator(lab, cluster):
    first, second = cluster.members
    token = lab.new_path("token")
    parsed(first.cli("token", "create", "--role", "agent", "--name", "leaked", "-o", token, "--json", role="operator"))
    clerk = hire(lab)
    agent = second.agent("--pid", clerk.pid, "--allow-inspect", "--host-name", "leaky", "--token-file", token)
    until(lambda: Operator(second).pids("leaky"), "the agent to connect")
    cli = Operator(second).start("catch", "--host", "leaky", "--on", "SIGUSR1", clerk.pid)
    await_log(cli, "Waiting")
    assert first.cli("token", "revoke", "leaked", role="operator").returncode == 0
    assert output_of(cli, 1) == "" and "the agent's token was revoked" in cli.log()
    await_log(agent, "was revoked at")
    assert audited(cluster, 1, what="token revoke")[0]["subject"]["name"] == "leaked"


def test_a_silent_agent_is_alerted_once_by_several_that_look(lab, cluster):
    lookers = [cluster.join("--alert-silence", "400ms") for _ in range(2)]
    agent = Operator(lookers[0]).agent("mute", "--match", lab.start(lab.copy("clerk")).args[0], allow=False)

    def told():
        return [call for call in cluster.webhook.calls if "silent" in call["type"] and "mute" in str(call["data"])]
    agent.kill()
    until(told, "the alert")
    for looker in lookers:
        looker.process.stop()
    assert len([alert for alert in cluster.query("alerts", "--host", "mute")["alerts"]]) == 1


@pytest.mark.parametrize("words, refusal", [
    (["backup", "copy"], "such as pg_dump"),
    (["--store-max-size", "20G"], "cannot bound a cluster's databases"),
    (["--clickhouse-tls-ca", TARGETS / "clerk"], "a --clickhouse without TLS"),
    (["--clickhouse", "http://ada:hunter2@127.0.0.1:1"], "--clickhouse-password-file"),
    (["--postgres", "host=db password=hunter2"], "write postgresql://"),
    (["--clickhouse-database", "a;b"], "not a plain name"),
])
def test_what_a_cluster_cannot_do_is_refused(lab, trial, words, refusal):
    result = lab.run(AGGREGATOR, "--config", trial.dir / "databases.conf", "--data-dir", lab.new_path("data"), *words)
    assert_refused(result, refusal, 2)
    assert "hunter2" not in result.stderr


def test_half_a_cluster_and_a_missing_password_are_refused(lab, trial):
    check = (AGGREGATOR, "--check-config")
    assert_refused(lab.run(*check, "--postgres", "postgresql://127.0.0.1:1/x"), "needs both databases", 2)
    assert_refused(lab.run(AGGREGATOR, "audit"), "audit is for a cluster", 2)
    assert_refused(lab.run(*check, "--config", trial.dir / "databases.conf", "--postgres-password-file", "none"),
                   "--postgres-password-file")
