"""--sampler ptrace, and auto where perf is denied."""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from harness import TARGETS, children_of, cpu_seconds, names, tracer_of, until
from sitting import await_timeouts, by_name, counts, sample, seat, threads_of


def hosts_text(fleet):
    return " ".join(fleet.text("hosts").split())


@pytest.mark.parametrize("crashes", ["trace", "off"])
def test_samples_weigh_cpu_time_and_say_how_they_were_taken(lab, fleet, crashes):
    target = seat(lab, "uneven")
    agent = fleet.agent("--pid", target.pid, "--sampler", "ptrace", "--crashes", crashes, hz=199)
    fleet.await_samples(150)
    assert "heavy_work" in names(by_name(sample(lab, target.pid, 5))["heavy"]["frames"])
    # While the inspection had a thread, the sampler could not; later samples stand for that time.
    fleet.await_samples(fleet.coverage()["samples"] + 50)
    assert fleet.query("hosts")["hosts"][0]["sampler"] == "ptrace"
    assert "taken by ptrace" in " ".join(fleet.text("top").split())
    assert agent.stop() == 0 and not any(map(tracer_of, threads_of(target.pid)))

    coverage, functions = fleet.coverage(), fleet.functions()
    assert coverage["by_ptrace"] == coverage["samples"] and coverage["truncated"] == 0
    assert coverage["cpu_seconds"] <= cpu_seconds(target.pid) + 0.05
    assert coverage["unsampled_seconds"] < coverage["cpu_seconds"] / 2
    # Both workers are always running, but the light one gets a thirtieth of their CPU.
    assert functions["heavy_work"]["total_percent"] > 75 and "doze" not in functions


def test_system_calls_weigh_their_time_in_the_kernel_and_not_a_woken_threads_wait(lab, fleet):
    queued, reader = seat(lab, "queued"), seat(lab, "kernel")
    agent = fleet.agent("--pid", queued.pid, "--pid", reader.pid, "--sampler", "ptrace", hz=199)
    fleet.await_samples(300)
    assert agent.stop() == 0
    functions, total = fleet.functions(), fleet.coverage()["cpu_seconds"]

    def seconds(function):
        return functions.get(function, {}).get("total_percent", 0) * total / 100
    kernel = int(Path(f"/proc/{queued.pid}/stat").read_text().split()[14]) / os.sysconf("SC_CLK_TCK")
    # The margin is for a sample that meets it in the few instructions around the call.
    assert seconds("usleep") <= kernel + seconds("nap_between_work") / 4 + 0.005
    assert seconds("read") > seconds("kernel_work") / 2 > 0


def test_where_perf_is_denied_a_command_is_sampled_through_its_exec_and_beside_perfs_samples(lab, fleet):
    agent = lab.start(TARGETS / "crasher", "without_perf", *fleet.agent_command(
        "--hz", 199, "--flush", "100ms", "--host-name", "boxed", "--", TARGETS / "sitter", "on_demand",
        TARGETS / "sitter-32", "busy"))
    assert agent.read_line() == "ready"
    agent.send_line()
    assert fleet.await_function("heavy_work")["module"] == "sitter-32"
    assert "instead of perf" in hosts_text(fleet) and "perf_event_open: Operation not permitted" in hosts_text(fleet)
    fleet.agent("--pid", seat(lab, "busy").pid, "--host-name", "free")
    fleet.await_samples(1, "--host", "free")
    coverage = fleet.coverage()
    assert 0 < coverage["by_ptrace"] < coverage["samples"]


def test_it_disturbs_no_wait_and_outlives_a_tracer_that_dies_or_stalls(lab, fleet):
    target = seat(lab, "waits", 20, "busy")
    agent = fleet.agent("--pid", target.pid, "--sampler", "ptrace", "--crashes", "off")
    fleet.await_function("take_signals")
    await_timeouts(target, 5)
    assert counts(target)[0] == 0
    (tracer,) = children_of(agent.pid)
    os.kill(tracer, signal.SIGKILL)
    until(lambda: set(children_of(agent.pid)) - {tracer}, "another tracer")
    fleet.await_samples(fleet.coverage()["samples"] + 200)
    (successor,) = children_of(agent.pid)
    assert successor != tracer

    os.kill(successor, signal.SIGSTOP)
    seen = fleet.query("hosts")["hosts"][0]["last_seen"]
    until(lambda: fleet.query("hosts")["hosts"][0]["last_seen"] != seen, "the agent to go on reporting")
    with contextlib.suppress(ProcessLookupError):  # its watchdog may have been quicker
        os.kill(successor, signal.SIGKILL)


def test_among_many_idle_threads_the_rate_is_lowered_and_the_host_says_so(lab, fleet):
    target = seat(lab, 500, program=TARGETS / "crowd")
    fleet.agent("--pid", target.pid, "--sampler", "ptrace")
    fleet.await_function("watch_clock")
    until(lambda: "times a second instead of 997" in hosts_text(fleet), "the note")
    assert "idle" not in fleet.functions()
