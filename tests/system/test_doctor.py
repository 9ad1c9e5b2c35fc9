"""`fleetstack doctor`: the way to the server, this host, and one process."""

import json
import os
import shutil
import time

import pytest
import subject_node
from clerks import CLI, Operator, assert_refused, hire
from harness import BIN, TARGETS, free_port, require, tracer_of, until
from sitting import NOBODY, public_cli


def read(result, status):
    assert (result.returncode, result.stderr) == (status, ""), result.stdout
    answer = json.loads(result.stdout)
    answer["by_topic"] = {check["topic"]: check for check in answer["checks"]}
    return answer


def doctor(lab, *arguments, status=0, prefix=(), cli=CLI):
    return read(lab.run(*prefix, cli, "doctor", *arguments, "--json"), status)["by_topic"]


def of_server(lab, url, token, **settings):
    return doctor(lab, "--server", url, "--token-file", token, "--state-dir", lab.dir / "none", **settings)


def states(checks, *topics):
    return [checks[topic]["state"] if topic in checks else None for topic in topics]


def test_a_sound_way_and_host(lab):
    fleet, state = lab.aggregator(scheme="tls+tcp"), lab.new_path("state")
    fleet.attach(hire(lab, "idle").pid, state=state)
    until(lambda: fleet.query("hosts")["hosts"], "the agent to call")
    checks = doctor(lab, "--server", fleet.url.replace("127.0.0.1", "localhost"), "--state-dir", state,
                    "--token-file", fleet.data / "operator.token")
    assert {topic for topic, check in checks.items() if check["state"] == "ok"} >= {
        "name", "connection", "TLS", "token", "version", "clock", "hosts", "kernel", "perf", "bpf", "ptrace",
        "agent", "spool"}
    assert "operator" in checks["token"]["finding"] and checks["hosts"]["finding"] == "1 online"
    assert "core-handler install" in checks["core handler"]["fix"]


def test_each_break_in_the_way_is_named_with_its_fix(lab):
    fleet, other = lab.aggregator(scheme="tls+tcp"), lab.aggregator()
    token = fleet.data / "reader.token"

    def broken(url, token, **settings):
        (check,) = [check for check in of_server(lab, url, token, status=1, **settings).values()
                    if check["state"] == "broken"]
        return check["topic"], f"{check['finding']}; {check['fix']}"
    for url, file, topic, words in [
            (f"tcp://127.0.0.1:{free_port()}", token, "connection", "is running"),
            (fleet.url.removeprefix("tls+"), token, "connection", "tls+tcp://"),
            (fleet.url, other.data / "reader.token", "connection", "did not prove"),
            (other.url, token, "token", "token"),
            (fleet.url, fleet.data / "agent.token", "token", "use reader.token"),
            (fleet.url, lab.dir / "absent", "token", "absent")]:
        found = broken(url, file)
        assert found[0] == topic and words in found[1], found
    require(lab.run("unshare", "--net", "true").returncode == 0, "needs namespaces")
    assert broken("tls+tcp://nowhere.invalid:7411", token, prefix=["unshare", "--net"])[0] == "name"


def test_a_wrong_clock_is_a_warning(lab, fleet):
    checks = of_server(lab, fleet.url, fleet.data / "reader.token", cli=CLI, prefix=[
        "env", f"LD_PRELOAD={TARGETS}/libwrong-clock.so", "ASAN_OPTIONS=verify_asan_link_order=0"])
    assert checks["clock"]["state"] == "warning" and "ahead of" in checks["clock"]["finding"]


def test_crashes_that_wait_on_the_spool(lab, fleet):
    state = lab.new_path("state")
    fleet.watch(TARGETS / "crasher", "checkout", state=state, url=f"tcp://127.0.0.1:{free_port()}")
    until(lambda: list(state.glob("*/*.crash")), "the crash to be filed")
    for file in state.glob("*/*.crash"):
        os.utime(file, (time.time() - 7200,) * 2)
    arguments = ("--server", fleet.url, "--token-file", fleet.data / "reader.token", "--state-dir", state)
    checks = doctor(lab, *arguments, status=1)
    assert states(checks, "agent", "spool") == ["warning", "broken"]
    assert "up to 2h" in checks["spool"]["finding"] and "--drain" in checks["spool"]["fix"]
    assert fleet.drain(state).returncode == 0
    assert states(doctor(lab, *arguments), "spool") == ["ok"]


def test_without_root_and_without_an_agent(lab, fleet):
    cli, token = public_cli(lab), shutil.copy(fleet.data / "reader.token", lab.dir)
    os.chmod(token, 0o644)
    checks = of_server(lab, fleet.url, token, cli=cli, prefix=NOBODY)
    assert states(checks, "ptrace") == ["warning"] and states(checks, "perf", "bpf") != ["ok", "ok"]
    checks = doctor(lab, hire(lab, "idle").pid, status=1, cli=cli, prefix=NOBODY)
    assert "belongs to another user" in checks["access"]["finding"] and "sudo" in checks["access"]["fix"]

    (cli.parent / "fleetstack-agent").unlink()
    result = lab.run(cli, "doctor", "--server", fleet.url, "--token-file", token, env={"PATH": "/nowhere"})
    assert result.returncode == 0 and "has no fleetstack-agent" in result.stdout


def test_a_process_is_told_by_runtime_names_and_capture(lab, fleet):
    clerk = hire(lab, "idle")
    answer = read(lab.run(CLI, "doctor", clerk.name, "--json"), 0)
    assert (answer["pid"], answer["runtimes"], answer["state"]) == (clerk.pid, ["native"], "warning")
    assert states(answer["by_topic"], "runtime", "stacks", "native names", "crashes") == ["ok", "ok", "ok", "warning"]
    assert not tracer_of(clerk.pid)
    fleet.attach(clerk.pid)
    assert states(doctor(lab, clerk.pid), "crashes") == ["ok"]

    program = lab.copy("clerk")
    assert lab.run("strip", program).returncode == 0
    check = doctor(lab, hire(lab, "idle", program=program).pid)["native names"]
    build_id = lab.run("readelf", "-n", program).stdout.split("Build ID: ")[1].split()[0]
    assert build_id in check["finding"] and "symbols upload" in check["fix"]
    assert_refused(lab.run(CLI, "doctor", 2 ** 22 + 1), "no process")


@pytest.mark.parametrize("options, state", [("", "warning"), (subject_node.NAMING, "ok")])
def test_node_is_told_to_set_its_flags(lab, options, state):
    process = subject_node.start(lab, "ladder.js", options=options)
    assert process.read_line() == "ready"
    check = doctor(lab, process.pid)["runtime"]
    assert check["finding"].startswith("node") and check["state"] == state
    assert (subject_node.NAMING in check.get("fix", "")) == (state == "warning")


def test_a_process_on_another_host(lab, fleet):
    operator, clerk = Operator(fleet), hire(lab, "idle")
    operator.agent("web", "--pid", clerk.pid)
    until(lambda: tracer_of(clerk.pid), "the tracer to attach")
    text = operator.run("doctor", "--host", "web", clerk.pid).stdout
    assert f"Process {clerk.pid} ({clerk.name}) on web" in text and "an agent traces it" in text
    assert_refused(lab.run(BIN / "fleetstack", "doctor", "--host", "web"), "needs a TARGET", 2)
