"""Runtimes on Debian's kernel, whose BPF verifier is not the test machine's, and under the core handler."""

import json

from harness import flatten, names, until

INSTALL = "fleetstack-agent core-handler install"
PYTHON = "python3.11 -IS"


def checks(guest, words=""):
    answer = json.loads(guest.run(f"fleetstack doctor {words} --json").stdout)
    return {check["topic"]: check for check in answer["checks"]}


def test_a_whole_host_has_python_frames(guest, fleet):
    guest.start(f"{PYTHON} /bin/seesaw.py")
    guest.start(fleet.agent_words("--all --crashes off"), "/work/agent.log")
    fleet.await_function("left_3")
    assert checks(guest)["bpf"]["state"] == "ok"


def test_the_core_handler_shows_a_fault_under_its_python_frames(guest, fleet):
    guest.sh(INSTALL)
    program = "import sys; sys.path.append(\"/bin\"); import ledger\ndef audit(): ledger.read()\naudit()"
    assert guest.run(f"{PYTHON} -c '{program}'").returncode == 139
    guest.start(fleet.agent_words("--match nothing"), "/work/agent.log")
    frames = flatten(fleet.only_crash()["latest"]["threads"][0]["frames"])
    assert names(frames)[0] == "ledger_read"
    assert [(frame["function"], frame["line"]) for frame in frames if frame["runtime"] == "python"] == [
        ("audit", 2), ("<module>", 3)]


def test_go_has_whole_stacks_through_c(guest, fleet):
    guest.start("mixed c")
    guest.start(fleet.agent_words("--all --crashes off"), "/work/agent.log")
    fleet.await_function("c_compute")
    until(lambda: any({"c_compute", "main.compute"} <= set(names(stack["frames"])) for stack in fleet.stacks()),
          "a stack from C into Go")


def test_the_core_handler_sees_gos_deaths_if_they_abort(guest, fleet):
    guest.sh(INSTALL)
    for job in ("unlock", "abort"):
        assert guest.run(f"GOTRACEBACK=crash mixed {job} 2>/dev/null").returncode == 134
    guest.start(fleet.agent_words("--match nothing"), "/work/agent.log")
    assert {crash["title"] for crash in fleet.await_crashes(2)} == {
        "fatal-error in main.unlockTwice", "abort in c_give_up, called by main.giveUp"}


def test_doctor_follows_the_core_handler(guest):
    assert checks(guest)["core handler"]["state"] == "warning"
    guest.sh(INSTALL)
    assert checks(guest)["core handler"]["state"] == "ok"
    assert "--state-dir /work" in checks(guest, "--state-dir /work")["core handler"]["fix"]
    assert "the core handler sees" in checks(guest, guest.start("sleep 100"))["crashes"]["finding"]
    guest.sh("sysctl -qw kernel.core_pattern=core")
    assert checks(guest)["core handler"]["state"] == "broken"
