"""The watched process runs on as it would have, whatever becomes of the agent."""

import os
import random
import signal
import time

import pytest
from harness import TARGETS, children_of, has_ended, reporters_logging_to, status_field, suspend, tracer_of, until

LISTENER = TARGETS / "listener"


def count(process, number):
    process.send_line(int(number))
    return int(process.read_line())


def start_listener(lab, *arguments):
    target = lab.start(LISTENER, "count", *arguments)
    target.read_line()
    return target


def is_stopped(pid):
    return status_field(pid, "State") in ("T", "t")


@pytest.mark.parametrize("victim", ["agent", "tracer"])
def test_a_kill_at_a_random_moment_loses_no_signal_and_stops_nothing(lab, fleet, victim):
    target, sent = start_listener(lab, "forking"), 0
    for _ in range(25):
        agent = fleet.attach(target.pid)
        doomed = agent.pid if victim == "agent" else tracer_of(target.pid)
        moment = random.randrange(200)
        for i in range(200):
            # Real-time signals queue, so each must arrive.
            target.send_signal(signal.SIGRTMIN)
            sent += 1
            if i == moment:
                os.kill(doomed, signal.SIGKILL)
        agent.stop()
        until(lambda: not tracer_of(target.pid), "the tracer to go")
    until(lambda: count(target, signal.SIGRTMIN) >= sent, "all signals")
    assert count(target, signal.SIGRTMIN) == sent


@pytest.mark.parametrize("victims", [["agent"], ["tracer"], ["agent", "tracer"]], ids="+".join)
def test_a_stopped_agent_or_tracer_does_not_hang_the_target(lab, fleet, victims):
    target = start_listener(lab, "forking")
    agent = fleet.attach(target.pid)
    pids = {"agent": agent.pid, "tracer": tracer_of(target.pid)}
    for victim in victims:
        os.kill(pids[victim], signal.SIGSTOP)
        until(lambda: is_stopped(pids[victim]) or has_ended(pids[victim]), "it to stop")
    target.send_signal(signal.SIGUSR1)
    until(lambda: count(target, signal.SIGUSR1) == 1, "the signal")
    agent.send_signal(signal.SIGCONT)
    if "tracer" in victims:
        until(lambda: tracer_of(target.pid) not in (0, pids["tracer"]), "another tracer")


def test_an_exec_in_the_middle_of_the_attach_stalls_nobody(lab, fleet):
    target = lab.start(TARGETS / "crasher", "exec_when_traced", "echo", "done")
    target.read_line()
    agent = fleet.agent("--pid", target.pid)
    assert target.read_line() == "done" and agent.finish() == 0
    assert "tracer_ended" not in agent.log()


def test_sigterm_detaches_and_leaves_no_helper(lab, fleet):
    target = start_listener(lab)
    agent = fleet.attach(target.pid)
    tracer = tracer_of(target.pid)
    assert agent.stop() == 0
    assert has_ended(tracer) and not tracer_of(target.pid) and count(target, signal.SIGTERM) == 0


def test_job_control_works_under_the_tracer(lab, fleet):
    target = start_listener(lab)
    fleet.attach(target.pid)
    for _ in range(3):
        target.send_signal(signal.SIGSTOP)
        assert os.WSTOPSIG(os.waitpid(target.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
        target.send_signal(signal.SIGCONT)
        assert count(target, signal.SIGUSR1) == 0


def test_a_process_that_was_stopped_before_stays_so(lab, fleet):
    target = start_listener(lab)
    target.send_signal(signal.SIGSTOP)
    os.waitpid(target.pid, os.WUNTRACED)
    assert fleet.attach(target.pid).stop() == 0
    until(lambda: status_field(target.pid, "State") == "T", "it to be stopped as before")
    target.send_signal(signal.SIGCONT)
    assert count(target, signal.SIGUSR1) == 0


def test_attaching_sampling_and_detaching_interrupt_no_wait(lab, fleet):
    target = lab.start(LISTENER, "waits")
    target.read_line()
    agent = fleet.attach(target.pid, hz=4999)
    fleet.await_samples(500)
    agent.stop()
    target.send_line()
    assert target.read_line() == "0"


@pytest.mark.parametrize("command, status", [
    (["true"], 0), (["sh", "-c", "exit 42"], 42), (["sh", "-c", "kill -TERM $$"], 143),
    (["no-such-command"], 127), (["/"], 126),
])
def test_the_agent_exits_with_its_commands_status(fleet, command, status):
    assert fleet.watch(*command).returncode == status


def test_a_command_starts_just_as_it_would_alone(lab, fleet):
    script = "readlink /proc/$$/fd/[012]; ls /proc/$$/fd; ulimit -Sn; umask; env | sort; " \
        "exec grep -E '^Sig(Blk|Ign)' /proc/self/status"
    wrapper = 'ulimit -Sn 500; "$@" </dev/null >"$0" 2>"$0.err"'
    output = lab.new_path("output")
    lab.run("sh", "-c", wrapper, output, "sh", "-c", script, check=True)
    alone = output.read_text()
    lab.run("sh", "-c", wrapper, output, *fleet.agent_command("--", "sh", "-c", script), check=True)
    assert output.read_text() == alone and str(output) in alone
    assert output.with_name(output.name + ".err").read_text() == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGRTMIN])
@pytest.mark.parametrize("to", ["agent", "group"])
def test_a_signal_reaches_a_command_once(fleet, number, to):
    agent = fleet.agent("--", LISTENER, "count")
    agent.read_line()
    (os.kill if to == "agent" else os.killpg)(agent.pid, number)
    until(lambda: count(agent, number), "the signal")
    # The agent handles signals in turn, so once this one is through, the first has been dealt with.
    until(lambda: int(status_field(agent.pid, "ShdPnd"), 16) == 0, "the agent to take the signal")
    agent.send_signal(signal.SIGUSR1)
    until(lambda: count(agent, signal.SIGUSR1), "the second signal")
    assert count(agent, number) == 1
    agent.stdin.close()
    assert agent.finish() == 0


def test_a_signal_for_its_parent_does_not_come_back_to_a_command(fleet):
    agent = fleet.agent("--", "sh", "-c", "trap 'exit 9' USR2; kill -USR1 $PPID; echo; while :; do sleep 0.01; done")
    agent.read_line()
    agent.send_signal(signal.SIGUSR2)
    assert agent.finish() == 9


def test_as_a_containers_first_process_the_agent_reaps_orphans(lab, fleet):
    script = 'orphan=$(true & echo $!); while [ -e /proc/$orphan ]; do sleep 0.01; done; exit 5'
    command = fleet.agent_command("--", "sh", "-c", script)
    assert lab.start("unshare", "--pid", "--fork", "--mount-proc", *command).finish() == 5


def test_a_command_runs_on_when_its_agent_is_killed(fleet):
    agent = fleet.agent("--", LISTENER, "count")
    pid = int(agent.read_line())
    helpers = set(children_of(agent.pid)) - {pid}
    agent.kill()
    until(lambda: all(map(has_ended, helpers)), "the helpers to go")
    assert len(helpers) == 2 and not tracer_of(pid) and count(agent, signal.SIGTERM) == 0
    agent.stdin.close()


def test_a_command_runs_even_if_it_cannot_be_watched(fleet):
    agent = fleet.watch("sh", "-c", "echo ran; exit 7", state="/proc/no-such-directory")
    assert (agent.returncode, agent.read_line()) == (7, "ran")
    assert "sh runs unwatched" in agent.log()


def test_an_aggregator_that_never_answers_does_not_keep_a_finished_command(lab, fleet):
    state = lab.new_path("state")
    suspend(fleet.process.pid)
    agent = fleet.agent("--", TARGETS / "crasher", "checkout", state=state)
    assert agent.finish() == 128 + signal.SIGSEGV and "left_on_spool" in agent.log()
    until(lambda: not reporters_logging_to(agent.log_path), "the reporter to end")
    fleet.process.send_signal(signal.SIGCONT)
    assert fleet.drain(state).returncode == 0
    assert fleet.only_crash()["count"] == 1


def test_descriptors_level_off_under_many_short_processes(lab, fleet):
    target = lab.start("sh", "-c", "while read -r line; do for i in $(seq 300); do /bin/true; done; echo; done")
    agent = fleet.attach(target.pid)

    def settled_count():
        target.send_line()
        target.read_line()
        finished = time.time()
        until(lambda: (host := fleet.query("hosts", "--since", f"{time.time() - finished:.3f}s")["hosts"])
              and host[0]["processes"] == 1, "a report without them")
        return len(os.listdir(f"/proc/{agent.pid}/fd"))
    first = settled_count()
    assert settled_count() < first + 50
