"""`fleetstack sample`, and every reason why a process cannot be inspected."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import TARGETS, children_of, depth, flatten, has_ended, names, require, status_field, tracer_of, until
from sitting import (CLI, FOR_EVER, NOBODY, await_asleep, await_snapshots, by_name, interrupt, public_cli, report_of,
                     sample, seat, start_sample, threads_of)


def cpu_ms(thread):
    return thread["user_ms"] + thread["kernel_ms"]


def cost_of(report, function):
    return sum(stack["cpu_ms"] for stack in report["stacks"] if function in names(stack["frames"]))


def run_ms(tid):
    return int(Path(f"/proc/{tid}/task/{tid}/schedstat").read_text().split()[0]) / 1e6


def thread_named(pid, name):
    return next(tid for tid in threads_of(pid) if status_field(tid, "Name") == name)


def test_stacks_weigh_the_cpu_time_of_their_threads_and_sleepers_come_last(lab):
    target = seat(lab, "uneven")
    await_asleep(target.pid, awake=2)
    before = {tid: run_ms(tid) for tid in threads_of(target.pid)}
    cli = start_sample(lab, target.pid, *FOR_EVER)
    heavy = thread_named(target.pid, "heavy")
    start = run_ms(heavy)
    until(lambda: run_ms(heavy) > start + 400, "CPU time")
    await_snapshots(cli)
    report = interrupt(cli)

    threads = by_name(report)
    assert [thread["name"] for thread in report["threads"][:2]] == ["heavy", "light"]
    assert cpu_ms(threads["heavy"]) >= 390 and cpu_ms(threads["heavy"]) > 3 * cpu_ms(threads["light"])
    for thread in report["threads"]:
        assert cpu_ms(thread) <= run_ms(thread["tid"]) - before[thread["tid"]] + 0.001
    assert cost_of(report, "heavy_work") == pytest.approx(cpu_ms(threads["heavy"]), abs=0.01)
    assert cost_of(report, "light_work") == pytest.approx(cpu_ms(threads["light"]), abs=0.01)
    costs = [stack["cpu_ms"] for stack in report["stacks"]]
    assert costs == sorted(costs, reverse=True) and "heavy_work" in names(report["stacks"][0]["frames"])
    dozer = threads["a) b (\n\033\ufffd"]
    assert cpu_ms(dozer) == 0 and "doze" in names(dozer["frames"]) and dozer["samples"] == report["samples"]
    assert (report["ended_early"], report["end"]) == (True, "cancelled")


@pytest.mark.parametrize("program", ["sitter", "sitter-framed", "sitter-32"])
def test_a_threads_common_stack_is_what_all_its_snapshots_share(lab, program):
    target = seat(lab, "busy", program=TARGETS / program)
    await_asleep(target.pid, awake=1)

    def report_with_both_halves():
        report = sample(lab, target.pid, 20, 2)
        return cost_of(report, "first_half") and cost_of(report, "second_half") and report
    report = until(report_with_both_halves, "a snapshot in each half")
    assert (report["samples"], report["ended_early"]) == (20, False)
    assert report["processes"][0]["bits"] == (32 if program == "sitter-32" else 64)
    threads = by_name(report)
    assert names(threads["heavy"]["frames"])[:2] == ["heavy_work", "run_job"]
    assert {"doze", "run_job"} <= set(names(threads["dozer"]["frames"])) and cpu_ms(threads["dozer"]) == 0
    assert "main" in names(threads[program]["frames"])
    leaves = [names(stack["frames"])[0] for stack in report["stacks"]]
    assert leaves.count("first_half") == leaves.count("second_half") == 1
    assert all(stack["complete"] for stack in report["stacks"])
    assert not any(map(tracer_of, threads_of(target.pid)))


def test_time_in_the_kernel_is_told_apart(lab):
    target = seat(lab, "kernel")
    cli = start_sample(lab, target.pid, *FOR_EVER)
    worker = thread_named(target.pid, "kernel")
    start = run_ms(worker)
    until(lambda: run_ms(worker) > start + 200, "CPU time")
    await_snapshots(cli)
    thread = interrupt(cli)["threads"][0]
    assert thread["name"] == "kernel" and thread["kernel_ms"] > thread["user_ms"]


def test_a_burst_between_snapshots_is_not_charged_to_the_stack_that_sleeps(lab):
    target = seat(lab, "on_demand")
    await_asleep(target.pid)
    cli = start_sample(lab, target.pid, *FOR_EVER)
    inspector = await_snapshots(cli)
    os.kill(inspector, signal.SIGSTOP)
    until(lambda: status_field(inspector, "State") == "T", "the inspector to stop")
    target.send_line()
    assert target.read_line() == "done"
    await_asleep(target.pid)
    os.kill(inspector, signal.SIGCONT)
    await_snapshots(cli, 3)
    report = interrupt(cli)
    assert names(report["stacks"][0]["frames"]) == ["[between snapshots]"] and cost_of(report, "on_demand") == 0
    assert report["stacks"][0]["cpu_ms"] == pytest.approx(cpu_ms(report["threads"][0]))
    assert "asleep" in report["notes"][0]


def test_a_woken_thread_that_queues_for_a_cpu_is_not_charged_to_its_sleep(lab):
    report = sample(lab, seat(lab, "queued").pid, 100, 5)
    napper = by_name(report)["napper"]
    # The margin is for a snapshot that meets it in the few instructions around the call.
    assert cost_of(report, "usleep") <= napper["kernel_ms"] + cpu_ms(napper) / 4
    assert sum(stack["cpu_ms"] for stack in report["stacks"]) == pytest.approx(
        sum(map(cpu_ms, report["threads"])), abs=0.01)


def test_a_deep_stack_is_whole_and_folded(lab):
    report = sample(lab, seat(lab, "deep", 50000).pid, 3)
    frames = report["threads"][0]["frames"]
    assert depth(frames) > 50000 and len(flatten(frames)) < 20 and "main" in names(frames)


@pytest.mark.parametrize("ending, words", [("exit", "exited with status 3"), ("kill", "killed by SIGKILL")])
def test_a_process_that_ends_leaves_a_report_that_says_how(lab, ending, words):
    target = seat(lab, "busy")
    cli = start_sample(lab, target.pid, *FOR_EVER)
    target.send_line(3) if ending == "exit" else target.kill()
    report = report_of(cli)
    assert report["ended_early"] and f"process {target.pid} (sitter) ended: it" in report["end"]
    assert words in report["end"]
    assert report["samples"] >= 1 and cost_of(report, "doze") == 0 and "heavy" in by_name(report)


def test_follow_goes_on_with_the_replacement_and_not_with_a_sibling(lab):
    program = lab.copy("sitter")
    first, _ = seat(lab, "busy", program=program), seat(lab, "busy", program=program)
    cli = start_sample(lab, first.pid, *FOR_EVER, "--follow")
    first.send_line(7)
    until(lambda: "waiting for its replacement" in cli.log(), "the remark")
    second = seat(lab, "kernel", program=program)
    await_snapshots(cli)
    report = interrupt(cli)
    assert [process["pid"] for process in report["processes"]] == [first.pid, second.pid]
    assert (by_name(report)["heavy"]["pid"], by_name(report)["kernel"]["pid"]) == (first.pid, second.pid)
    assert "exited with status 7" in report["notes"][0]


def test_an_exec_changes_the_program_in_mid_run(lab):
    target = seat(lab, "on_demand", TARGETS / "sitter-32", "busy")
    cli = start_sample(lab, target.pid, *FOR_EVER)
    target.send_line()
    assert target.read_line() == "ready"
    await_snapshots(cli, 4)
    report = interrupt(cli)
    assert [(p["program"], p["bits"]) for p in report["processes"]] == [("sitter", 64), ("sitter-32", 32)]
    assert any({"heavy_work", "run_job"} <= set(names(stack["frames"])) for stack in report["stacks"])


def test_threads_that_start_and_exit_are_skipped_and_counted(lab):
    target = seat(lab, "churn")

    def has_skipped_both():
        report = sample(lab, target.pid, 50, 1)
        assert report["samples"] == 50 and not report["ended_early"]
        return report["skipped"]["starting"] and report["skipped"]["exiting"]
    until(has_skipped_both, "skipped threads")
    assert not any(map(tracer_of, threads_of(target.pid)))


def test_a_thread_in_uninterruptible_sleep_is_skipped_and_goes_on_later(lab):
    target = seat(lab, "stuck", program=TARGETS / "sitter-framed")
    until(lambda: status_field(target.pid, "State") == "D", "state D")
    report = sample(lab, target.pid, 5)
    assert report["skipped"]["uninterruptible"] == 5 and by_name(report)["heavy"]["samples"] == 5
    target.send_line()
    assert target.read_line() == "ready"


def test_a_process_whose_first_thread_has_exited_is_sampled(lab):
    target = seat(lab, "headless")
    until(lambda: status_field(target.pid, "State") == "Z", "the first thread to exit")
    report = sample(lab, target.pid)
    assert "heavy_work" in names(by_name(report)["heavy"]["frames"]) and len(report["threads"]) == 2
    assert report["skipped"]["exiting"] == 0


def test_threads_in_a_pid_namespace_have_both_ids(lab):
    outer = seat(lab, "busy", prefix=["unshare", "--pid", "--fork", "--kill-child"])
    (pid,) = children_of(outer.pid)
    threads = by_name(sample(lab, pid))
    assert {name: thread["inner_tid"] for name, thread in threads.items()} == {"sitter": 1, "dozer": 2, "heavy": 3}
    assert sorted(thread["tid"] for thread in threads.values()) == sorted(threads_of(pid))
    assert "heavy_work" in names(threads["heavy"]["frames"]) and "doze" in names(threads["dozer"]["frames"])


REUSE = """
$1 busy <&0 >/dev/null & old=$!
until grep -qsx heavy /proc/$old/task/*/comm; do :; done
$2 sample $old -s 1000000 -i 5 --json & cli=$!
until inspector=$(pgrep -P $cli) && grep -q '^7 [^ ]* 0x2 ' /proc/$inspector/syscall; do :; done
kill -STOP $inspector; kill -9 $old; wait $old
echo $((old - 1)) >/proc/sys/kernel/ns_last_pid
$1 kernel <&0 >/dev/null & [ $! = $old ] || exit 9
kill -CONT $inspector; wait $cli
"""


def test_a_reused_pid_is_not_taken_for_the_process(lab):
    """In a PID namespace of its own, where the next PID can be chosen."""
    shell = lab.start("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-c", REUSE, "-",
                      TARGETS / "sitter", CLI)
    report = report_of(shell)
    assert report["ended_early"] and "(sitter) ended" in report["end"]
    assert set(by_name(report)) == {"sitter", "dozer", "heavy"} and cost_of(report, "kernel_work") == 0


def failure(lab, *arguments, prefix=(), cli=CLI):
    result = lab.run(*prefix, cli, "sample", *arguments, "-s", 2, "-i", 1)
    assert result.stdout == "" and "fix: " in result.stderr
    return result.returncode, result.stderr


def test_a_name_selects_one_process_or_lists_those_that_match(lab):
    program = lab.copy("sitter")
    status, text = failure(lab, program.name)
    assert status == 1 and f"no process named '{program.name}'" in text
    first = seat(lab, "busy", program=program)
    assert sample(lab, program.name, 1)["pid"] == first.pid
    # The shell's command line, like the CLI's, holds the pattern.
    result = lab.run("sh", "-c", f'{CLI} sample "*{program.name} busy*" -s 1 --json; exit')
    assert json.loads(result.stdout)["pid"] == first.pid
    second = seat(lab, "kernel", program=program)
    status, text = failure(lab, program.name)
    assert status == 2 and f"{first.pid} ({program} busy)" in text and f"{second.pid} ({program} kernel)" in text
    assert "\\x" not in text and text.endswith("; fix: give the PID of one\n")


def test_what_is_no_living_process_is_named_for_what_it_is(lab):
    zombie, target = lab.start("true"), seat(lab, "busy")
    until(lambda: has_ended(zombie.pid), "a zombie")
    thread = max(set(threads_of(target.pid)) - {target.pid})
    for pid, status, cause in [(2 ** 31 - 1, 1, "there is no process 2147483647"), (zombie.pid, 1, "is a zombie"),
                               (thread, 2, f"is a thread of process {target.pid}; fix: use {target.pid}")]:
        outcome = failure(lab, pid)
        assert outcome[0] == status and cause in outcome[1]


def test_a_debugger_in_the_way_is_named(lab):
    require(shutil.which("gdb"), "needs gdb")
    target = seat(lab, "on_demand")
    debugger = lab.start("gdb", "-nx", "-q", "-p", target.pid)
    until(lambda: tracer_of(target.pid), "gdb to attach")
    status, text = failure(lab, target.pid)
    assert status == 1 and f"already traced by process {debugger.pid} (gdb); fix: end that debugger" in text


def without(*capabilities):
    return ["setpriv", "--bounding-set", ",".join(f"-{name}" for name in capabilities)]


@pytest.mark.parametrize("owner, caller, cause", [
    ([], NOBODY, "belongs to another user, root; fix: run it with sudo"),
    (NOBODY, without("sys_ptrace"), "belongs to user nobody, and the capability CAP_SYS_PTRACE is missing"),
    ([], without("sys_ptrace"), "more privileges than this one, and the capability CAP_SYS_PTRACE is missing"),
    (NOBODY, without("dac_override", "dac_read_search"), "CAP_DAC_READ_SEARCH is missing"),
], ids=["user", "root without ptrace", "fewer capabilities", "root without dac"])
def test_a_denial_names_the_user_or_the_capability(lab, owner, caller, cause):
    target = seat(lab, "busy", program=lab.copy("sitter"), prefix=owner)
    status, text = failure(lab, target.pid, prefix=caller, cli=public_cli(lab))
    assert status == 1 and cause in text
