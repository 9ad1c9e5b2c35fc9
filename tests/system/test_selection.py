"""Which processes an agent watches, for how long, and under which names."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import BIN, TARGETS, children_of, has_ended, in_cgroup, tracer_of, until

BURNER = TARGETS / "burner"


def perf_events(pid):
    links = []
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        try:
            links.append(os.readlink(fd))
        except FileNotFoundError:
            pass
    return links.count("anon_inode:[perf_event]")


def test_pid_covers_present_descendants_and_no_bystander(lab, fleet):
    lab.start(TARGETS / "burner-renamed", "split")
    root = lab.start("sh", "-c", 'sh -c \'"$0" split; :\' "$0"; :', BURNER)
    until(lambda: [child for middle in children_of(root.pid) for child in children_of(middle)], "the grandchild")
    fleet.attach(root.pid)
    fleet.await_samples(200)
    assert "burn_half" in fleet.functions() and "other_half" not in fleet.functions()
    until(lambda: fleet.query("hosts")["hosts"][0]["processes"] == 3, "all three to be counted")


def test_the_agent_outlasts_its_pid_until_a_daemon_ends_reaped_or_not(lab, fleet):
    root = lab.start(BURNER, "daemonise")
    root.read_line()
    agent = fleet.attach(root.pid)
    until(lambda: fleet.query("hosts")["hosts"], "the first report")
    root.send_line()
    assert root.read_line() == "detached"
    fleet.await_function("after_fork")
    assert has_ended(root.pid) and agent.poll() is None
    root.send_line()
    assert agent.finish() == 0


def test_a_pid_that_cannot_be_watched_is_refused_with_the_cause(lab, fleet):
    threaded, zombie = lab.start(BURNER, "threads"), lab.start("true")
    threaded.read_line()
    until(lambda: has_ended(zombie.pid), "a zombie")
    thread = max(set(map(int, os.listdir(f"/proc/{threaded.pid}/task"))) - {threaded.pid})
    for pid, status, cause in [(2 ** 31 - 1, 1, "there is no process"), (zombie.pid, 1, "has ended"),
                               (thread, 2, f"use --pid {threaded.pid}")]:
        result = lab.run(*fleet.agent_command("--pid", pid))
        assert result.returncode == status and cause in result.stderr


@pytest.mark.parametrize("by", ["name", "glob", "path", "command line"])
def test_match_finds_a_program_and_follows_its_restart(lab, fleet, by):
    program = lab.copy("burner")
    pattern = {"name": program.name, "glob": program.name[:-1] + "?", "path": f"{program.parent}/*",
               "command line": f"{program} split*"}[by]
    agent = fleet.agent("--match", pattern)
    until(lambda: fleet.query("hosts")["hosts"], "the first report")
    assert "no running process is selected" in fleet.text("hosts")
    first = lab.start(program, "split")
    fleet.await_function("burn_half")
    first.stop()
    os.rename(lab.copy("burner-renamed"), program)
    second = lab.start(program, "split")
    fleet.await_function("other_half")
    until(lambda: tracer_of(second.pid), "the tracer")
    assert agent.stop() == 0 and second.poll() is None


def test_match_finds_a_process_that_execs_the_program_later(lab, fleet):
    program = lab.copy("burner")
    shell = lab.start("sh", "-c", 'read -r line; exec "$0" split', program)
    fleet.agent("--match", program.name)
    until(lambda: fleet.query("hosts")["hosts"], "the first report")
    assert not tracer_of(shell.pid)
    shell.send_line()
    fleet.await_function("burn_half")


def test_a_child_born_before_the_tracer_reaches_its_parent_is_traced_too(lab, fleet):
    program = lab.copy("/bin/sh")
    agent = fleet.agent("--match", program.name)
    until(lambda: fleet.query("hosts")["hosts"], "the first report")
    (tracer,) = children_of(agent.pid)
    os.kill(tracer, signal.SIGSTOP)
    parent = lab.start(program, "-c", "read -r line; sleep 600 & echo $!; wait")
    until(lambda: fleet.query("hosts")["hosts"][0]["processes"] == 1, "the parent to be found")
    parent.send_line()
    child = int(parent.read_line())
    with contextlib.suppress(ProcessLookupError):  # its watchdog may have been quicker
        os.kill(tracer, signal.SIGCONT)
    until(lambda: tracer_of(child), "the child to be traced")


@pytest.mark.usefixtures("needs_cgroups")
def test_cgroup_covers_nested_members_and_follows_a_restart(lab, fleet):
    unit = lab.cgroup("shop.service")
    lab.start(TARGETS / "shop")
    first = lab.start(*in_cgroup(lab.cgroup("shop.service", "workers")), BURNER, "split")
    fleet.agent("--cgroup", f"{unit.parent.name}/{unit.name}")
    fleet.await_function("burn_half", "--service", "shop")

    first.stop()
    (unit / "workers").rmdir()
    unit.rmdir()
    lab.start(*in_cgroup(lab.cgroup("shop.service")), TARGETS / "burner-renamed", "split")
    fleet.await_function("other_half", "--service", "shop")
    crasher = lab.start(*in_cgroup(unit), TARGETS / "crasher", "checkout", env={"WAIT": "1"})
    until(lambda: tracer_of(crasher.pid), "the tracer")
    crasher.send_line()
    assert fleet.only_crash()["services"] == ["shop"]
    assert not [name for name in fleet.functions() if name.startswith("shop::")]


@pytest.mark.usefixtures("needs_cgroups")
def test_a_process_that_leaves_the_cgroup_is_let_go(lab, fleet):
    inside, outside = lab.cgroup("inside"), lab.cgroup("outside")
    target = lab.start(*in_cgroup(inside), BURNER, "split")
    fleet.agent("--cgroup", inside)
    until(lambda: tracer_of(target.pid), "the tracer")
    (outside / "cgroup.procs").write_text(str(target.pid))
    until(lambda: not tracer_of(target.pid), "the tracer to let go")
    assert target.poll() is None


@pytest.mark.usefixtures("needs_cgroups")
def test_a_pid_alone_in_its_cgroup_is_sampled_through_it_until_it_moves(lab, fleet):
    own, shared = lab.cgroup("own"), lab.cgroup("shared")
    target = lab.start(*in_cgroup(own), BURNER, "threads")
    target.read_line()
    agent = fleet.attach(target.pid, "--no-bpf")
    fleet.await_function("early_thread")
    # One event for each ring and one for each CPU, however many threads there are.
    assert perf_events(agent.pid) == 2 * os.sysconf("SC_NPROCESSORS_CONF")

    for cgroup in [own, shared]:
        stranger = lab.start(*in_cgroup(cgroup), TARGETS / "burner-renamed", "split")
        until(lambda: str(stranger.pid) in (cgroup / "cgroup.procs").read_text().split(), "a stranger")
    fleet.await_samples(fleet.coverage()["samples"] + 200)
    (shared / "cgroup.procs").write_text(str(target.pid))
    target.send_line()
    fleet.await_function("late_thread")
    assert "other_half" not in fleet.functions()


@pytest.mark.usefixtures("needs_cgroups")
def test_a_container_is_a_label_and_not_a_service(lab, fleet):
    container = "0123456789abcdef" * 4
    fleet.agent("--", *in_cgroup(lab.cgroup("docker.service", f"docker-{container}.scope")), BURNER, "split")
    fleet.await_function("burn_half", "--service", "burner", "--label", "container=0123456789ab")


def test_an_interpreter_has_no_release(lab, fleet):
    fleet.watch("sh", "-c", "kill -SEGV $$")
    assert fleet.only_crash()["latest"]["release"] == ""


def test_sampling_goes_on_after_a_set_uid_program_drops_the_events(lab, fleet):
    program = lab.copy("burner")
    shutil.chown(program, "nobody")
    program.chmod(0o4755)
    fleet.agent("--", program, "split")
    fleet.await_function("burn_half")


def test_an_agent_without_root_says_what_it_cannot_do(lab, fleet):
    home = lab.new_path("home")
    home.mkdir()
    for source in [BIN / "fleetstack-agent", fleet.data / "agent.token", TARGETS / "crasher"]:
        shutil.chown(shutil.copy(source, home), "nobody")
    shutil.chown(home, "nobody")
    agent = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", home / "fleetstack-agent",
             "--server", fleet.url, "--token-file", home / "agent.token", "--state-dir", home / "state"]

    lab.env["LSAN_OPTIONS"] = "detect_leaks=0"  # that user may not be able to read the suppressions
    result = lab.run(*agent, "--pid", lab.start(BURNER, "split").pid)
    assert result.returncode == 1 and "belongs to another user, root; fix: run it with sudo" in result.stderr
    assert lab.run(*agent, "--", home / "crasher", "checkout").returncode == 128 + signal.SIGSEGV
    until(lambda: lab.run(*agent, "--drain").returncode == 0 and fleet.crashes(), "a reporter that outlasts its agent")
    assert fleet.only_crash()["title"] == "segfault in write_price"


def test_where_perf_is_denied_crashes_are_still_captured_and_the_host_says_why_it_samples_by_ptrace(lab, fleet):
    target = lab.start(TARGETS / "crasher", "children", 2, env={"WAIT": "1"})
    denied = [TARGETS / "crasher", "without_perf", *fleet.agent_command("--pid", target.pid)]
    result = lab.run(*denied, "--sampler", "perf")
    assert result.returncode == 1 and "perf_event_open: Operation not permitted; fix:" in result.stderr

    agent = lab.start(*denied)
    until(lambda: tracer_of(target.pid) and "instead of perf" in " ".join(fleet.text("hosts").split()), "the note")
    target.send_line()
    assert agent.finish() == 0 and fleet.only_crash()["count"] == 2


def test_a_process_that_is_traced_already_is_sampled_and_its_host_says_why_not_more(lab, fleet):
    target = lab.start(BURNER, "split")
    fleet.attach(target.pid, "--host-name", "first")
    fleet.agent("--pid", target.pid, "--host-name", "second")
    fleet.await_function("burn_half", "--host", "second")
    until(lambda: f"already traced by process {tracer_of(target.pid)}" in fleet.text("hosts"), "the note")


def test_sighup_reloads_the_config_and_a_bad_one_changes_nothing(lab, fleet):
    config = lab.new_path("agent.conf")
    config.write_text("service = before\n")
    target = lab.start(BURNER, "split")
    agent = fleet.attach(target.pid, "--config", config)
    fleet.await_samples(10, "--service", "before")

    config.write_text("servise = after\n")
    agent.send_signal(signal.SIGHUP)
    until(lambda: ":1: unknown key 'servise' (did you mean service?)" in agent.log(), "the complaint")
    fleet.await_samples(fleet.coverage()["samples"] + 10, "--service", "before")

    tracer = tracer_of(target.pid)
    config.write_text("service = after\n")
    agent.send_signal(signal.SIGHUP)
    fleet.await_samples(10, "--service", "after")
    assert tracer_of(target.pid) == tracer
    target.send_signal(signal.SIGABRT)
    assert fleet.only_crash()["services"] == ["after"]
    assert agent.finish() == 0


def test_a_reload_lets_go_of_what_is_no_longer_selected(lab, fleet):
    config, programs = lab.new_path("agent.conf"), [lab.copy("listener"), lab.copy("listener")]
    old, new = (lab.start(program, "count") for program in programs)
    config.write_text(f"match = {programs[0].name}\n")
    agent = fleet.agent("--config", config)
    until(lambda: tracer_of(old.pid), "the first")
    config.write_text(f"match = {programs[1].name}\n")
    agent.send_signal(signal.SIGHUP)
    until(lambda: tracer_of(new.pid) and not tracer_of(old.pid), "the change")
