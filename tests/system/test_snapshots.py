"""Snapshots leave their target as it was, and a tracer serves them only to those who could take them themselves."""

import json
import os
import random
import signal
import socket
import time
from pathlib import Path

import pytest
from harness import TARGETS, children_of, descriptors_of, has_ended, names, require, status_field, tracer_of, until
from sitting import (CLI, NOBODY, await_asleep, await_snapshots, await_timeouts, by_name, counts, interrupt, public_cli,
                     sample, seat, start_sample, threads_of)

FRAMED = TARGETS / "sitter-framed"


def threads(lab, pid, *options):
    result = lab.run(CLI, "threads", pid, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def switches(pid):
    return {tid: status_field(tid, "voluntary_ctxt_switches") for tid in threads_of(pid)}


def test_sleeping_threads_are_read_without_being_woken(lab):
    target = seat(lab, "waits", 1000000)
    await_asleep(target.pid)
    before = switches(target.pid)
    for report in [sample(lab, target.pid, 3), threads(lab, target.pid)]:
        assert "in_epoll_wait" in names(by_name(report)["epoll_wait"]["frames"])
    assert switches(target.pid) == before


@pytest.mark.parametrize("program", ["sitter-framed", "sitter-32"])
@pytest.mark.parametrize("followed", [False, True], ids=["alone", "followed"])
def test_a_wait_that_must_be_stopped_does_not_fail_or_end_early(lab, fleet, program, followed):
    target = seat(lab, "waits", 1000000, program=TARGETS / program)
    if followed:
        fleet.attach(target.pid, hz=1)
        until(lambda: all(map(tracer_of, threads_of(target.pid))), "every thread to be traced")
    await_asleep(target.pid)
    before = switches(target.pid)
    for report in [threads(lab, target.pid, "--locals"), sample(lab, target.pid, 3), threads(lab, target.pid)]:
        for name in ["poll", "epoll_wait", "nanosleep", "socket_read", "sigtimedwait"]:
            assert {f"in_{name}", "run_job"} <= set(names(by_name(report)[name]["frames"]))
    await_asleep(target.pid)
    assert all(count != before[tid] for tid, count in switches(target.pid).items())
    assert counts(target) == (0, 0, 0)


def test_frequent_snapshots_starve_no_timer(lab):
    target = seat(lab, "waits", 100, program=FRAMED)
    cli = start_sample(lab, target.pid, "-s", 1000000, "-i", 1)
    await_timeouts(target, 3)
    assert "in_epoll_wait" in names(by_name(interrupt(cli))["epoll_wait"]["frames"]) and counts(target)[0] == 0


def test_sample_does_not_cut_a_write_short(lab):
    target = seat(lab, "long_write", program=FRAMED)
    await_asleep(target.pid)
    report = sample(lab, target.pid, 3)
    assert "long_write" in names(report["threads"][0]["frames"]) and "waits in a write" in report["notes"][0]
    target.stdout.read()
    assert target.finish() == 0


def states(pid):
    return {status_field(tid, "State") for tid in threads_of(pid)}


@pytest.mark.parametrize("followed", [False, True], ids=["alone", "followed"])
def test_job_control_works_during_snapshots_and_a_stopped_process_stays_so(lab, fleet, followed):
    target = seat(lab, "busy", program=FRAMED)
    if followed:
        fleet.attach(target.pid, hz=1)
    cli = start_sample(lab, target.pid, "-s", 1000000, "-i", 1)
    for _ in range(20):
        for number, change in [(signal.SIGSTOP, os.WSTOPPED), (signal.SIGCONT, os.WCONTINUED)]:
            target.send_signal(number)
            until(lambda: os.waitid(os.P_PID, target.pid, change | os.WNOHANG), "its parent to hear")
    target.send_signal(signal.SIGSTOP)
    until(lambda: os.waitid(os.P_PID, target.pid, os.WSTOPPED | os.WNOHANG), "it to stop")
    interrupt(cli)
    until(lambda: states(target.pid) == {"t" if followed else "T"}, "it to settle after the last snapshot")
    heavy = by_name(threads(lab, target.pid, "--locals"))["heavy"]
    assert heavy["state"] == "stopped" and "run_job" in names(heavy["frames"])
    until(lambda: states(target.pid) == {"t" if followed else "T"}, "it to be stopped again")
    assert os.waitid(os.P_PID, target.pid, os.WCONTINUED | os.WNOHANG) is None
    target.send_signal(signal.SIGCONT)
    target.send_line(4)
    assert target.finish() == 4


def first_child(pid):
    """Quickly, as a short inspection does not wait for us. None once the process has ended."""
    while not has_ended(pid):
        try:
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                return int(child)
        except OSError:
            pass
        time.sleep(0.0002)
    return None


def strike(lab, target, command, victim, number):
    """Returns how many signals the target was sent meanwhile."""
    cli = lab.start(CLI, *command)
    line = [cli.pid]
    while len(line) <= victim and line[-1]:
        line.append(first_child(line[-1]))
    try:
        doomed = os.pidfd_open(line[-1]) if line[-1] else None
    except OSError:
        doomed = None
    sent = random.randrange(1, 40)
    for _ in range(sent):
        # Real-time signals queue, so each must arrive.
        target.send_signal(signal.SIGRTMIN)
        time.sleep(random.random() * (0.0002 if victim == 2 else 0.001))
    if doomed is not None:
        try:
            signal.pidfd_send_signal(doomed, number)
        except ProcessLookupError:
            pass
        os.close(doomed)
    cli.send_signal(signal.SIGINT if victim else number)
    cli.finish()
    for stream in [cli.stdin, cli.stdout]:
        stream.close()
    return sent


@pytest.mark.parametrize("victim", range(3), ids=["cli", "inspector", "tracer"])
def test_a_kill_at_a_random_moment_leaves_nothing_stopped_or_traced(lab, victim):
    require(Path("/proc/thread-self/children").exists(), "needs a kernel that lists a process's children")
    lab.env["LSAN_OPTIONS"] = "detect_leaks=0"  # its check at exit complains of being killed
    target, sent = seat(lab, "waits", 20, "busy", program=FRAMED), 0
    for round in range(70):
        command = ["threads", target.pid] if round % 2 else ["sample", target.pid, "-s", 1000000, "-i", 1]
        sent += strike(lab, target, command, victim, signal.SIGINT if round % 7 == 0 else signal.SIGKILL)
    until(lambda: not any(map(tracer_of, threads_of(target.pid))) and states(target.pid) <= {"R", "S"}, "its release")
    await_timeouts(target)
    until(lambda: counts(target)[1] >= sent, "all signals")
    disturbances, signals, _ = counts(target)
    # Only the tracer itself can take back the EINTR of a wait that it has just interrupted.
    assert signals == sent and (disturbances == 0 or victim == 2)


def test_a_sample_outlives_its_tracer_and_two_can_run_at_once(lab):
    target = seat(lab, "busy")
    runs = [start_sample(lab, target.pid, "-s", 1000000, "-i", 1) for _ in range(2)]
    for cli in runs:
        for tracer in children_of(await_snapshots(cli)):
            os.kill(tracer, signal.SIGKILL)
        await_snapshots(cli, 5)
    assert [interrupt(cli)["end"] for cli in runs] == ["cancelled", "cancelled"]


def test_an_agent_that_arrives_during_a_sample_keeps_the_process_and_captures_its_crash(lab, fleet):
    target = seat(lab, "busy")
    cli = start_sample(lab, target.pid, "-s", 1000000, "-i", 1)
    agent = fleet.agent("--pid", target.pid)

    def is_followed():
        tracers = set(map(tracer_of, threads_of(target.pid)))
        return len(tracers) == 1 and status_field(tracers.pop(), "PPid") == str(agent.pid)
    until(is_followed, "the agent to have every thread")
    await_snapshots(cli, 5)
    assert "heavy_work" in names(by_name(threads(lab, target.pid))["heavy"]["frames"]) and is_followed()
    target.send_signal(signal.SIGABRT)
    assert "killed by SIGABRT" in json.loads(cli.stdout.read())["end"]
    assert len(fleet.only_crash()["latest"]["threads"]) == 3


def test_a_user_inspects_their_own_process_through_roots_tracer(lab, fleet):
    target = seat(lab, "busy", program=lab.copy("sitter"), prefix=NOBODY)
    fleet.attach(target.pid)
    until(lambda: all(map(tracer_of, threads_of(target.pid))), "every thread to be traced")
    result = lab.run(*NOBODY, public_cli(lab), "sample", target.pid, "-s", 3, "-i", 1, "--json")
    require("ptrace_scope" not in result.stderr, "needs a kernel that lets a user trace their own processes")
    assert "heavy_work" in names(by_name(json.loads(result.stdout))["heavy"]["frames"])


def test_a_tracer_serves_only_with_the_open_memory_of_the_very_process(lab, fleet):
    target, other = seat(lab, "on_demand", TARGETS / "sitter", "on_demand"), seat(lab, "on_demand")
    fleet.attach(target.pid)
    tracer, memory, asker = tracer_of(target.pid), f"/proc/{target.pid}/mem", lab.copy("asker")

    def ask(proof, prefix=(), meanwhile=lambda: None):
        client = lab.start(*prefix, asker, tracer, target.pid, proof)
        assert client.read_line() == "connected"
        meanwhile()
        client.send_line()
        return client.read_line()

    assert ask(memory) == "served"
    for proof in [f"path:{memory}", f"write:{memory}", f"/proc/{other.pid}/mem", f"/proc/{target.pid}/maps"]:
        assert ask(proof) == "ESTALE"
    assert ask("/proc/self/mem", NOBODY) == ask(f"path:{memory}", NOBODY) == "ESTALE"
    assert ask("none") == ask(asker) == ask(asker, NOBODY) == "hung up"
    assert ask(memory, meanwhile=lambda: (target.send_line(), target.read_line())) == "ESTALE"
    assert ask(memory) == "served" and tracer_of(target.pid) == tracer


def test_a_thread_that_is_interrupted_in_state_d_is_let_go_when_it_leaves_that(lab, fleet):
    """A snapshot asks for no such thread, but one may get there just after it was seen running."""
    anchor, target = seat(lab, "on_demand"), seat(lab, "stuck")
    fleet.attach(anchor.pid)
    until(lambda: status_field(target.pid, "State") == "D", "state D")
    client = lab.start(TARGETS / "asker", tracer_of(anchor.pid), target.pid, f"/proc/{target.pid}/mem")
    client.send_line()
    assert client.stdout.read() == "connected\nserved\n" and tracer_of(target.pid) == tracer_of(anchor.pid)
    target.send_line()
    assert target.read_line() == "ready" and not tracer_of(target.pid)


def test_silent_and_babbling_clients_do_not_stall_a_tracer(lab, fleet):
    target = seat(lab, "waits", 20, "busy")
    fleet.attach(target.pid)
    tracer = tracer_of(target.pid)

    def find_name():
        """A reading of the table can skip rows while other sockets come and go."""
        sockets = descriptors_of(tracer)
        rows = map(str.split, Path("/proc/net/unix").read_text(errors="replace").splitlines())
        return next((row[7] for row in rows if len(row) > 7 and f"socket:[{row[6]}]" in sockets), None)
    name = until(find_name, "its name")
    clients = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(80)]
    for client in clients:
        client.connect("\0" + name[1:])
    assert clients[-1].recv(1) == b""
    clients[0].send(b"nonsense")
    target.send_signal(signal.SIGRTMIN)
    until(lambda: counts(target)[1] == 1, "the signal")
    for client in clients:
        client.close()
    assert by_name(sample(lab, target.pid, 2))["busy"]["samples"] == 2 and tracer_of(target.pid) == tracer
