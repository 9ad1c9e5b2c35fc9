"""sample, threads, catch and ps through the aggregator's relay, on one host."""

import json
import os
import signal
from pathlib import Path

import pytest
from clerks import CLI, Operator, assert_refused, await_log, hire, inspectors_of, output_of, parsed, tell
from harness import children_of, in_cgroup, names, status_field, tracer_of, until


@pytest.fixture
def operator(fleet):
    return Operator(fleet)


@pytest.fixture
def clerk(lab):
    return hire(lab, "idle")


@pytest.fixture
def agent(operator, clerk):
    agent = operator.agent("web", "--pid", clerk.pid, "--service", "desk", "--release", "1.2")
    until(lambda: tracer_of(clerk.pid), "the tracer to attach")
    return agent


def start_long_sample(operator, agent, clerk, *options):
    """Returns once a snapshot has been taken: each wakes the clerk's idle thread."""
    def switches():
        return sum(int(status_field(f"{clerk.pid}/task/{tid}", "voluntary_ctxt_switches"))
                   for tid in os.listdir(f"/proc/{clerk.pid}/task"))
    tell(clerk, "busy")
    before = switches()
    cli = operator.start("sample", "--host", "web", clerk.pid, "-s", 100000, "-i", 10, "--json", *options)
    until(lambda: inspectors_of(agent) and switches() > before + 10, "some snapshots")
    until(lambda: int(status_field(cli.pid, "SigCgt"), 16) & 1 << (signal.SIGINT - 1), "the CLI to follow")
    return cli


def test_ps_lists_what_is_watched_and_no_argument(operator, agent, clerk):
    (process,) = operator.ask("ps", "--host", "web")["processes"]
    assert {key: process[key] for key in ("pid", "service", "program", "release", "threads")} == {
        "pid": clerk.pid, "service": "desk", "program": clerk.name, "release": "1.2", "threads": 2}
    text = operator.run("ps", "--host", "web").stdout
    assert text.split()[8:14] == ["web", str(clerk.pid), "desk", clerk.name, "1.2", "2"]
    assert "secret" not in text + json.dumps(process)


def test_all_three_work_on_a_traced_process_whose_crash_is_still_reported(operator, fleet, agent, clerk):
    tracer = tracer_of(clerk.pid)
    listing = operator.ask("threads", "--host", "web", clerk.name)
    assert listing["host"] == "web" and "idle_at_desk" in names(listing["threads"][1]["frames"])
    assert operator.ask("sample", "--host", "web", clerk.pid, "/S", 3, "/I", 5)["samples"] == 3
    cli = operator.start("catch", "--host", "web", "--on", "SIGSEGV", clerk.pid, "--json")
    await_log(cli, "Waiting")
    assert tracer_of(clerk.pid) == tracer
    # The agent ends with its process, and must first deliver the hit.
    clerk.send_line("crash")
    hit = json.loads(output_of(cli))
    assert (hit["host"], hit["service"], hit["kind"], len(hit["threads"])) == ("web", "desk", "segfault", 2)
    assert fleet.only_crash()["kind"] == "segfault" and agent.finish() == 0
    assert [(entry["what"].split()[0], entry["outcome"]) for entry in operator.audit()] == [
        (verb, outcome) for verb in ("threads", "sample", "catch") for outcome in ("started", "done")]
    first, second = operator.audit()[:2]
    assert (first["user"], first["token"], first["host"], first["process"]) == ("ada", "operator", "web", clerk.name)
    assert second["pids"] == [clerk.pid]
    assert f"{first['id']}: threads {clerk.name}, by ada with the token operator" in agent.log()


def test_what_is_refused_is_said_and_audited(lab, operator, agent, clerk):
    stranger = hire(lab)
    refusals = [
        (["threads", stranger.pid], "is not watched"),
        (["threads", stranger.name], "no process named"),
        (["threads", "--core", "core"], "opens no file"),
        (["threads", clerk.pid, "--debug-dir", lab.dir], "its own debug directories"),
        (["catch", "--on", "SEGV", "--hold", clerk.pid], "leaves no process stopped"),
        (["catch", "--on", "SEGV", "--", "touch", lab.dir / "ran"], "runs no command"),
    ]
    for (verb, *arguments), words in refusals:
        assert_refused(operator.run(verb, "--host", "web", *arguments), words)
        assert operator.audit()[-1]["outcome"] == "refused" and words in operator.audit()[-1]["reason"]
    assert not (lab.dir / "ran").exists()
    (operator.fleet.data / "forged.token").write_text("fleetstack_operator_0\n")
    for role, words in [("reader", "needs the role operator"), ("agent", "needs the role operator"),
                        ("forged", "does not know this token")]:
        assert_refused(operator.run("threads", "--host", "web", clerk.pid, role=role), words)
        entry = operator.audit()[-1]
        assert (entry["outcome"], entry.get("token", "forged")) == ("refused", role)


def test_nothing_starts_that_cannot_be_audited(operator, agent, clerk):
    (operator.fleet.data / "audit.jsonl").mkdir()
    assert_refused(operator.run("threads", "--host", "web", clerk.pid), "write the audit log")
    assert "inspection_asked" not in agent.log()


def test_a_host_that_cannot_be_inspected_says_why(operator, agent, clerk, lab):
    assert_refused(operator.run("ps", "--host", "wbe"), "unknown host 'wbe'")
    closed = operator.agent("db", "--pid", hire(lab).pid, allow=False)
    assert_refused(operator.run("ps", "--host", "db"), "--allow-inspect")
    closed.stop()
    assert_refused(operator.run("ps", "--host", "db"), "host db is offline")
    assert operator.pids("web")
    agent.kill()
    until(lambda: "host web is offline: last" in operator.run("ps", "--host", "web").stderr, "web to be offline")


def test_a_name_that_fits_several_lists_them(operator, agent, clerk):
    child = tell(clerk, "fork")
    until(lambda: child in operator.pids("web"), "the child to be watched")
    result = operator.run("threads", "--host", "web", clerk.name)
    assert_refused(result, "fits 2 processes", status=2)
    assert f"{clerk.pid} (" in result.stderr and f"{child} (" in result.stderr


def test_the_right_one_of_a_hosts_agents_answers(lab, operator, agent, clerk):
    other, unlisted = hire(lab), hire(lab)
    operator.agent("web", "--pid", other.pid, "--pid", clerk.pid, "--crashes", "off")
    operator.agent("web", "--pid", unlisted.pid, allow=False)
    assert operator.pids("web") == sorted([clerk.pid, other.pid])
    for target in (clerk, other):
        assert operator.ask("threads", "--host", "web", target.name)["pid"] == target.pid
    assert_refused(operator.run("threads", "--host", "web", unlisted.pid), "is not watched")


def test_ctrl_c_prints_what_was_collected(operator, agent, clerk):
    cli = start_long_sample(operator, agent, clerk)
    cli.send_signal(signal.SIGINT)
    report = json.loads(output_of(cli))
    assert report["ended_early"] and report["samples"] > 0
    assert operator.audit()[-1]["outcome"] == "cancelled" and not inspectors_of(agent)


def test_a_killed_cli_ends_the_inspection(operator, agent, clerk):
    start_long_sample(operator, agent, clerk).kill()
    until(lambda: not inspectors_of(agent), "the inspector to end")
    assert operator.audit()[-1]["outcome"] == "abandoned"


@pytest.mark.parametrize("victim, words", [("agent", "the agent has gone"), ("aggregator", "was cut off"),
                                           ("inspector", "before it had answered")])
def test_a_death_in_mid_inspection_is_an_error(operator, fleet, agent, clerk, victim, words):
    cli = start_long_sample(operator, agent, clerk)
    (inspector,) = inspectors_of(agent)
    os.kill({"agent": agent.pid, "aggregator": fleet.process.pid, "inspector": inspector}[victim], signal.SIGKILL)
    assert output_of(cli, 1) == "" and words in cli.log()
    until(lambda: status_field(inspector, "State") in (None, "Z"), "the inspector to end")
    assert tell(clerk, "idle") == clerk.pid
    if victim == "aggregator":
        fleet.process.finish()
        fleet.start()
        until(lambda: operator.pids("web"), "the agent to come back")


def test_a_sample_says_how_the_process_ended_though_its_agent_ends_with_it(operator, agent, clerk):
    cli = start_long_sample(operator, agent, clerk)
    clerk.kill()
    assert "SIGKILL" in json.loads(output_of(cli))["end"]
    assert agent.finish() == 0


def test_follow_goes_on_only_with_a_watched_process(lab, operator, needs_cgroups):
    program, cgroup = lab.copy("clerk"), lab.cgroup("desk")
    clerk = hire(lab, program=program, prefix=in_cgroup(cgroup))
    cli = start_long_sample(operator, operator.agent("web", "--cgroup", cgroup), clerk, "--follow")
    clerk.kill()
    await_log(cli, "waiting for its replacement")
    hire(lab, program=program)
    successor = hire(lab, "busy", program=program, prefix=in_cgroup(cgroup))
    busy = max(map(int, os.listdir(f"/proc/{successor.pid}/task")))
    until(lambda: int(status_field(busy, "voluntary_ctxt_switches")) > 10, "snapshots of the successor")
    cli.send_signal(signal.SIGINT)
    assert [process["pid"] for process in json.loads(output_of(cli))["processes"]] == [clerk.pid, successor.pid]


def test_a_report_of_several_pieces_arrives_whole(operator, fleet, agent, clerk):
    def received():
        return int(Path(f"/proc/{fleet.process.pid}/io").read_text().split()[1])
    tell(clerk, *["deep"] * 4)
    before = received()
    # Equal stacks share a listing.
    text = operator.run("threads", "--host", "web", clerk.pid, "--no-fold").stdout
    assert text.count(" descend ") in (100000, 200000) and ", 6 threads" in text
    assert received() - before > 256 * 1024


def test_a_core_is_saved_only_under_the_agents_state_directory(lab, operator, clerk):
    state = lab.new_path("state")
    operator.agent("web", "--pid", clerk.pid, state=state)
    (state / "remote-cores").mkdir()
    for number in range(8):
        (state / f"remote-cores/old-{number}").touch()
        os.utime(state / f"remote-cores/old-{number}", (number, number))
    cli = operator.start("catch", "--host", "web", "--on", "USR1", clerk.pid, "--json", "--save-core", "../../my core")
    await_log(cli, "Waiting")
    tell(clerk, "raise")
    core = Path(json.loads(output_of(cli))["core_file"])
    assert core.parent == state / "remote-cores" and core.name.endswith("my_core")
    assert sorted(os.listdir(core.parent)) == sorted([core.name, *(f"old-{number}" for number in range(1, 8))])
    assert len(parsed(lab.run(CLI, "threads", "--core", core, "--json"))["threads"]) == 2


def test_sighup_applies_the_option_and_spares_an_inspection_if_it_stays(lab, operator, clerk):
    config = lab.dir / "agent.conf"

    def reload(text):
        config.write_text(text)
        count = agent.log().count("reloaded")
        agent.send_signal(signal.SIGHUP)
        await_log(agent, "reloaded", count + 1)
    config.write_text("")
    agent = operator.agent("web", "--pid", clerk.pid, "--config", config, allow=False)
    reload("allow-inspect = true\n")
    until(lambda: operator.pids("web"), "inspection to be allowed")
    cli = start_long_sample(operator, agent, clerk)
    inspectors = inspectors_of(agent)
    reload("allow-inspect = true\nlabel = a=b\n")
    assert inspectors_of(agent) == inspectors
    reload("")
    assert json.loads(output_of(cli, 1))["ended_early"] and "allows inspection no more" in cli.log()
    until(lambda: "does not allow" in operator.run("ps", "--host", "web").stderr, "the refusal")


def test_an_agent_watches_neither_its_inspectors_nor_their_tracers(lab, operator, fleet, needs_cgroups):
    cgroup = lab.cgroup("desk")
    clerk = hire(lab, prefix=in_cgroup(cgroup))
    agent = lab.start(*in_cgroup(cgroup), *fleet.agent_command("--cgroup", cgroup, "--host-name", "web",
                                                               "--allow-inspect", "--crashes", "off"))
    until(lambda: operator.pids("web"), "the agent")
    start_long_sample(operator, agent, clerk)
    assert children_of(inspectors_of(agent)[0])
    assert operator.pids("web") == operator.pids("web") == [clerk.pid]


def test_an_agent_takes_a_bounded_number_of_inspections(operator, agent, clerk):
    for _ in range(16):
        operator.start("sample", "--host", "web", clerk.pid, "-s", 1000, "-i", 100000)
    await_log(agent, "inspection_asked", 16)
    assert_refused(operator.run("threads", "--host", "web", clerk.pid), "the agent is busy")


def test_it_works_over_tls(lab, clerk):
    operator = Operator(lab.aggregator(scheme="tls+tcp"))
    operator.agent("web", "--pid", clerk.pid)
    assert len(operator.ask("threads", "--host", "web", clerk.pid)["threads"]) == 2
