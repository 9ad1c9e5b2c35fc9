"""The agent lowers its rate to keep its budget, says so, and still weighs samples and captures crashes."""

import contextlib
import os
import signal

import pytest
from harness import TARGETS, cpu_seconds, in_cgroup, suspend, tracer_of, until
from scraping import MONITORED, Scraper

BURNER = TARGETS / "burner"


def budget(fleet, host):
    hosts = fleet.query("hosts", "--host", host)["hosts"]
    return hosts[0]["budget"] if hosts else {}


@pytest.mark.usefixtures("needs_cgroups")
def test_a_known_cpu_total_comes_out_across_changes_of_rate(lab, fleet):
    """No agent fits into this memory, so each sheds its caches and halves its rate, whatever the machine's load."""
    unit = lab.cgroup("shop")
    burner = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2])), BURNER]
    targets = {"inherited": lab.start(*burner, "threads"), "cgroup": lab.start(*in_cgroup(unit), *burner, "split"),
               "ptrace": lab.start(*burner, "split")}
    selections = {"inherited": ("--pid", targets["inherited"].pid), "cgroup": ("--cgroup", unit),
                  "ptrace": ("--pid", targets["ptrace"].pid, "--sampler", "ptrace")}
    agents, before = {}, {}
    for name, target in targets.items():
        until(lambda: cpu_seconds(target.pid) >= 0.02, "the target to start")
        suspend(target.pid)
        before[name] = cpu_seconds(target.pid)
    for name in targets:
        agents[name] = fleet.agent(*selections[name], "--host-name", name, "--memory-budget", "1K", hz=499)
    for name, target in targets.items():
        until(lambda: tracer_of(target.pid) and budget(fleet, name), "the agent")
        target.send_signal(signal.SIGCONT)
    targets["inherited"].send_line()  # its second thread inherits the events

    until(lambda: all(budget(fleet, name)["lowerings"] >= 2 for name in targets), "two changes")
    for name, target in targets.items():
        lowered = cpu_seconds(target.pid)
        until(lambda: cpu_seconds(target.pid) >= lowered + 0.6, "more CPU time")
        suspend(target.pid)
    for name, target in targets.items():
        state = budget(fleet, name)
        assert state["lowered_for"] == "memory" and state["hz"] <= 499 / 4 and state["sheddings"] >= 2
        assert agents[name].stop() == 0 and "caches_shed: " in agents[name].log()
        total, coverage = cpu_seconds(target.pid) - before[name], fleet.coverage("--host", name)
        # Each change, and the end, may leave a part of a period on each CPU unsampled.
        assert coverage["cpu_seconds"] == pytest.approx(total, abs=0.08 * total + 4 / budget(fleet, name)["hz"]), name
        assert coverage["samples"] < 0.85 * 499 * total and coverage["truncated"] <= 0.02 * coverage["samples"]
        assert any(function.startswith("burn_") for function in fleet.functions("--host", name))


def test_the_rate_falls_under_load_and_returns_and_a_crash_is_still_captured(lab, fleet):
    target = lab.start(BURNER, "deep", 3500)
    crasher = lab.start(TARGETS / "crasher", "checkout", env={"WAIT": "1"})
    agent = fleet.attach(crasher.pid, "--pid", target.pid, "--host-name", "web", "--cpu-budget", "2%",
                         "--flush", "10s", *MONITORED, hz=16000)
    # On a busy machine neither would get enough of a core to exceed the budget.
    for process in agent, target:
        with contextlib.suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, process.pid, -10)
    until(lambda: "rate_lowered: " in agent.log() and budget(fleet, "web").get("lowered_for") == "cpu", "a lower rate")
    values = Scraper(agent).await_value("rate_hertz", lambda hz: hz < 16000)
    assert values['lowerings_total{budget="cpu"}'] >= 1 and values["cpu_budget_ratio"] == 0.02
    text = " ".join(fleet.text("hosts").split())
    assert "/16000 Hz" in text and "Hz instead of 16000" in text and "budget of 2% of a core" in text
    crasher.send_line()
    assert fleet.only_crash()["kind"] == "segfault"

    suspend(target.pid)
    until(lambda: "rate_raised: " in agent.log() and budget(fleet, "web")["hz"] == 16000, "the full rate")
    assert "lowered_for" not in budget(fleet, "web") and "has lowered its rate" in fleet.text("hosts")


def test_the_default_budget_grows_with_the_rate(lab, fleet):
    for hz in 5, 95, 9973:
        fleet.agent("--match", lab.copy("burner").name, "--host-name", f"at-{hz}", hz=hz)
    for hz, percent in (5, 10), (95, 50), (9973, 100):
        assert until(lambda: budget(fleet, f"at-{hz}"), "the agent") == {
            "cpu_percent": percent, "memory_bytes": 256 << 20, "hz": hz, "lowerings": 0, "sheddings": 0}
