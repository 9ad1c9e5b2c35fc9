"""Samples land in the right functions, under whole stacks, with the right names."""

import os
import re
import shutil
import signal

import pytest
from harness import TARGETS, cpu_seconds, depth, flatten, names, suspend, until

BURNER = TARGETS / "burner"
LAYOUTS = ["burner", "burner-nopie", "burner-lld", "burner-lld-nopie", "burner-static"]


def sample(fleet, *command, count=500, options=(), hz=997):
    """Leaves out the start and the exit, where some code has no unwind information."""
    target = fleet.lab.start(*command)
    until(lambda: cpu_seconds(target.pid) >= 0.05, "the target to warm up")
    agent = fleet.agent(*options, "--pid", target.pid, hz=hz)
    fleet.await_samples(count)
    agent.stop()
    target.kill()


def share(stacks, wanted):
    """The percentage of samples whose function names, innermost first, satisfy `wanted`."""
    return sum(stack["percent"] for stack in stacks if wanted(names(stack["frames"])))


def assert_whole(fleet):
    coverage = fleet.coverage()
    assert coverage["truncated"] <= 0.005 * coverage["samples"]


def test_a_known_split_is_within_two_points_at_20000_samples(fleet):
    # Two points are over five standard deviations.
    sample(fleet, BURNER, "split", count=20000, hz=4999)
    functions = fleet.functions()
    for name, percent in [("burn_half", 50), ("burn_three_tenths", 30), ("burn_fifth", 20)]:
        assert functions[name]["self_percent"] == pytest.approx(percent, abs=2)
    assert_whole(fleet)
    assert share(fleet.stacks(), lambda stack: "main" in stack and stack[-1] == "_start") >= 99.5


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_linker_layout_gives_the_same_frames(fleet, layout):
    sample(fleet, TARGETS / layout, "split", count=1000, hz=2999)
    hottest = fleet.stacks()[0]
    assert names(hottest["frames"])[:4] == ["burn_half", "split_once", "split", "main"]
    assert names(hottest["frames"])[-1] == "_start"
    assert hottest["frames"][0] == {"function": "burn_half", "module": layout, "runtime": "native"}
    assert_whole(fleet)


@pytest.mark.parametrize("layout", LAYOUTS[:4])
def test_a_sample_in_a_plt_stub_reaches_main(fleet, layout):
    fleet.agent("--", TARGETS / layout, "stub", hz=4999)
    fleet.await_function("sched_getcpu@plt")
    (stack,) = [stack for stack in fleet.stacks() if names(stack["frames"])[0] == "sched_getcpu@plt"]
    assert names(stack["frames"])[1:3] == ["call_stub", "main"] and stack["complete"]


def test_stacks_in_the_vdso_reach_main(fleet):
    sample(fleet, BURNER, "clock", count=1000, hz=2999)
    in_vdso = [stack for stack in fleet.stacks() if flatten(stack["frames"])[0]["module"] == "[vdso]"]
    assert share(in_vdso, lambda stack: "read_clock" in stack and "main" in stack) > 50
    assert_whole(fleet)


@pytest.mark.parametrize("layout", ["burner", "burner-static"])
def test_stacks_cross_a_signal_frame(fleet, layout):
    sample(fleet, TARGETS / layout, "signal", count=1000, hz=2999)
    stack = names(fleet.stacks()[0]["frames"])
    assert stack[:2] == ["in_handler", "<signal handler called>"]
    assert stack[stack.index("get_interrupted") + 1] == "main"
    assert_whole(fleet)


@pytest.mark.parametrize("layout", ["burner", "burner-static"])
def test_a_thread_that_is_returning_from_a_signal_has_a_whole_stack(fleet, layout):
    sample(fleet, TARGETS / layout, "signals", count=2000, hz=2999, options=("--crashes", "off"))
    returning = [stack for stack in fleet.stacks() if names(stack["frames"])[0] == "<signal handler called>"]
    assert share(returning, lambda stack: "main" in stack) > 2
    # For a few instructions the kernel has changed some of the registers, and not yet the others.
    assert sum(stack["percent"] for stack in fleet.stacks() if not stack["complete"]) < 2


def test_cpp_names_are_demangled_through_deep_frames(fleet):
    sample(fleet, TARGETS / "shop", count=1000, hz=2999)
    stack = names(fleet.stacks()[0]["frames"])
    assert stack[0].startswith("shop::reserve(std::")
    layers = [name for name in stack if name.startswith("shop::Middleware")]
    assert layers == [f"shop::Middleware<{i}>::handle(std::function<void ()> const&)" for i in range(29)]
    assert_whole(fleet)


@pytest.mark.parametrize("frames", [100, 1000])
def test_recursion_is_folded_and_counts_once_in_a_total(fleet, frames):
    sample(fleet, BURNER, "deep", frames, count=200)
    stack = fleet.stacks()[0]
    assert stack["complete"]
    assert names(stack["frames"])[:4] == ["burn_half", "at_bottom", "descend", "deep"]
    assert stack["frames"][2]["repeat"] == frames
    assert 90 < fleet.functions()["descend"]["total_percent"] <= 100


def test_a_stack_deeper_than_the_copy_keeps_its_leaf_and_is_counted_as_cut(fleet):
    sample(fleet, BURNER, "deep", 50000, count=200)
    stack = fleet.stacks()[0]
    assert names(stack["frames"]) == ["burn_half", "at_bottom", "descend"] and depth(stack["frames"]) > 1000
    assert not stack["complete"] and "outside the memory that was copied" in stack["cut_reason"]
    assert fleet.coverage()["truncated"] >= stack["samples"]


def test_without_bpf_a_larger_copy_completes_a_deeper_stack(fleet):
    sample(fleet, BURNER, "deep", 3000, count=100, options=("--no-bpf", "--stack-size", "63K"))
    assert fleet.stacks()[0]["complete"]


@pytest.mark.parametrize("mode, leaf, reason", [
    ("without-rules", "without_rules", "no unwind information"),
    ("generated", "[generated code]", "in no file"),
])
def test_no_frame_is_guessed_where_no_rule_leads_on(fleet, mode, leaf, reason):
    sample(fleet, BURNER, mode, count=200)
    stack = fleet.stacks()[0]
    assert names(stack["frames"]) == [leaf] and reason in stack["cut_reason"]


def test_a_library_loaded_where_another_was_gets_its_own_names(fleet):
    fleet.watch(BURNER, "plugins", TARGETS / "libplugin-first.so", TARGETS / "libplugin-second.so")
    functions = fleet.functions()
    for which in ["first", "second"]:
        assert functions[f"{which}_plugin_work"]["module"] == f"libplugin-{which}.so"
        assert functions[f"{which}_plugin_work"]["self_percent"] > 20


def test_samples_follow_fork_and_change_program_at_exec(fleet):
    fleet.watch(BURNER, "launch", "0.3", TARGETS / "burner-renamed", "split", "0.3")
    old, new = fleet.functions("--service", "burner"), fleet.functions("--service", "burner-renamed")
    assert {"before_fork", "after_fork"} <= set(old) and "other_half" not in old
    assert "other_half" in new and not {"before_fork", "after_fork", "burn_half"} & set(new)


def test_a_sample_inside_exec_gets_no_name_from_the_new_program(fleet):
    agent = fleet.agent("--", "sh", "-c", 'while :; do "$0" split 0; done', TARGETS / "burner-static", hz=1999)
    until(lambda: fleet.functions().get("[exec]", {}).get("self_samples", 0) >= 20, "samples inside exec")
    agent.stop()
    assert "[unknown]" not in fleet.functions() or fleet.coverage()["lost"]


def test_an_exec_whose_records_were_lost_leaves_no_old_names(lab, fleet):
    # The first CPU's ring overflows, and is never written to again.
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    script = 'read -r line; "$0" split 0.5; for i in $(seq 100); do /bin/true; done; exec "$1" split'
    target = lab.start("taskset", "-c", first, "sh", "-c", script, BURNER, TARGETS / "burner-renamed")
    agent = fleet.attach(target.pid, "--no-bpf")  # so that each sample takes 32 KiB
    until(lambda: fleet.query("hosts")["hosts"], "the first report")
    suspend(agent.pid)
    target.send_line()
    until(lambda: os.readlink(f"/proc/{target.pid}/exe").endswith("renamed"), "the exec")
    os.sched_setaffinity(target.pid, {last})
    agent.send_signal(signal.SIGCONT)
    fleet.await_function("other_half", "--service", "burner-renamed")
    assert fleet.coverage()["lost"] > 100


def test_old_and_new_threads_are_sampled_after_the_first_has_exited(lab, fleet):
    target = lab.start(BURNER, "threads")
    target.read_line()
    fleet.attach(target.pid)
    fleet.await_function("early_thread")
    target.send_line()
    fleet.await_function("late_thread")
    # A thread's start and its exit may each cut a stack or two.
    fleet.await_samples(2000)
    assert_whole(fleet)

    fleet.agent("--pid", target.pid, "--crashes", "off", "--host-name", "latecomer")
    fleet.await_function("late_thread", "--host", "latecomer")


@pytest.mark.usefixtures("needs_cgroups")
def test_a_process_under_two_sets_of_events_counts_once_and_goes_on_under_one(lab, fleet):
    # The shell keeps the events that its child has inherited, and the cgroup gets its own.
    shell = lab.start("sh", "-c", 'read -r line; "$0" split & echo $!; wait', BURNER)
    agent = fleet.attach(shell.pid, "--cgroup", lab.cgroup() / "later")
    until(lambda: fleet.query("hosts")["hosts"], "the first report")
    shell.send_line()
    pid = int(shell.read_line())
    (lab.cgroup("later") / "cgroup.procs").write_text(str(pid))
    until(lambda: cpu_seconds(pid) > 3, "time inside")
    (lab.cgroup("elsewhere") / "cgroup.procs").write_text(str(pid))
    fleet.await_samples(fleet.coverage()["samples"] + 600)
    agent.stop()
    # Twice would be over 1.7. The slack is for time that a hypervisor took, which only perf counts.
    assert fleet.coverage()["cpu_seconds"] < 1.5 * cpu_seconds(pid)


@pytest.mark.parametrize("how", ["replaced", "deleted"])
def test_files_that_were_replaced_or_deleted_keep_their_names(lab, fleet, how):
    program, library = lab.copy("burner", "app"), lab.copy("libplugin-first.so", "libapp.so")
    build_id = re.search(r"Build ID: (\w+)", lab.run("readelf", "-n", program).stdout)[1]
    target = lab.start(program, "with-plugin", library)
    target.read_line()
    for path, other in [(program, "burner-renamed"), (library, "libplugin-second.so")]:
        if how == "replaced":
            os.rename(lab.copy(other), path)
        else:
            path.unlink()
    fleet.attach(target.pid)
    assert fleet.await_function("burn_half")["module"] == "app"
    assert fleet.await_function("first_plugin_work")["module"] == "libapp.so"
    assert not {"other_half", "second_plugin_work"} & set(fleet.functions())

    target.send_signal(signal.SIGUSR1)
    crash = fleet.only_crash()["latest"]
    assert names(crash["threads"][0]["frames"])[0] == "plugin_crash"
    assert {"name": "app", "build_id": build_id} in crash["modules"]
    assert crash["release"] == build_id[:12]


def test_a_file_overwritten_in_place_between_runs_gets_its_new_names(lab, fleet):
    program = lab.copy("burner", "app")
    script = '"$0" split 0.4 && read -r line && cat "$1" >"$0" && "$0" split'
    agent = fleet.agent("--", "sh", "-c", script, program, TARGETS / "burner-renamed")
    fleet.await_function("burn_half")
    agent.send_line()
    fleet.await_function("other_half")


def test_names_come_from_the_file_that_a_mount_namespace_really_mapped(lab, fleet):
    path = lab.copy("burner-renamed", "app")
    script = 'mount -t tmpfs none "${0%/*}" && cp "$1" "$0" && exec "$0" split'
    sample(fleet, "unshare", "--mount", "sh", "-c", script, path, BURNER)
    assert "burn_half" in fleet.functions() and "other_half" not in fleet.functions()


def strip(lab, target="burner"):
    """Returns a stripped copy and its debug file."""
    program, debug = lab.copy(target, "app"), lab.new_path("symbols") / "app.debug"
    debug.parent.mkdir()
    lab.run("objcopy", "--only-keep-debug", program, debug, check=True)
    lab.run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program, check=True)
    return program, debug


def test_stripped_code_is_grouped_by_the_start_of_its_function(lab, fleet):
    address = int(re.search(r"(\w+) t burn_half", lab.run("nm", BURNER).stdout)[1], 16)
    sample(fleet, strip(lab)[0], "split", count=1000, hz=2999)
    answer = fleet.query("top")
    assert answer["functions"][0]["function"] == f"app+{address:#x}"
    assert answer["functions"][0]["self_percent"] > 40
    assert answer["coverage"]["unnamed"] > 0.9 * answer["coverage"]["samples"]
    assert fleet.stacks()[0]["percent"] > 40
    assert_whole(fleet)


@pytest.mark.parametrize("where", ["beside", "subdirectory", "build-id"])
def test_names_come_from_a_separate_debug_file(lab, fleet, where):
    program, debug = strip(lab)
    build_id = re.search(r"Build ID: (\w+)", lab.run("readelf", "-n", program).stdout)[1]
    tree = lab.new_path("debug")
    path = {"beside": program.parent / "app.debug", "subdirectory": program.parent / ".debug/app.debug",
            "build-id": tree / f".build-id/{build_id[:2]}/{build_id[2:]}.debug"}[where]
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(debug, path)
    sample(fleet, program, "split", count=100, options=("--debug-dir", tree))
    assert "burn_half" in fleet.functions()


@pytest.mark.parametrize("impostor", ["another build", "fifo"])
def test_a_wrong_debug_file_names_nothing(lab, fleet, impostor):
    program, _ = strip(lab)
    if impostor == "fifo":
        os.mkfifo(program.parent / "app.debug")
    else:
        shutil.move(strip(lab, "burner-renamed")[1], program.parent)
    sample(fleet, program, "split", count=100)
    assert all(name.startswith("app+0x") for name, row in fleet.functions().items() if row["module"] == "app"
               and not name.endswith("@plt"))


def test_hosts_with_different_rates_merge_by_cpu_time(fleet):
    for host, program, hz in [("slow", "burner", 250), ("fast", "burner-renamed", 2000)]:
        fleet.watch(TARGETS / program, "split", "0.5", options=("--host-name", host), hz=hz)
    slow, fast = fleet.coverage("--host", "slow"), fleet.coverage("--host", "fast")
    assert slow["cpu_seconds"] == pytest.approx(slow["samples"] / 250)
    assert fast["cpu_seconds"] == pytest.approx(fast["samples"] / 2000)
    half = fleet.functions()["burn_half"]
    assert half["self_percent"] == pytest.approx(
        100 * half["self_samples"] / 250 / (slow["cpu_seconds"] + fast["cpu_seconds"]))


def test_tasks_shorter_than_a_period_show_as_unsampled_time(fleet):
    # 100 tasks of 5 ms or a little more.
    fleet.watch(BURNER, "short-tasks", 100, hz=19)
    coverage = fleet.coverage()
    assert coverage["unsampled_seconds"] > 0
    assert coverage["unsampled_seconds"] + coverage["cpu_seconds"] >= 0.45


@pytest.mark.parametrize("kibibytes, options", [(100, ()), (1, ("--no-bpf",))], ids=["pieces", "fixed"])
def test_samples_lost_while_the_agent_stood_still_are_counted(lab, fleet, kibibytes, options):
    target = lab.start(BURNER, "buried", kibibytes, "first")
    until(lambda: cpu_seconds(target.pid) >= 0.05, "the target to warm up")
    agent = fleet.attach(target.pid, *options)
    fleet.await_samples(10)
    suspend(agent.pid)
    start = cpu_seconds(target.pid)
    until(lambda: cpu_seconds(target.pid) > start + 1, "the rings to overflow")
    agent.send_signal(signal.SIGCONT)
    until(lambda: fleet.coverage()["lost"] > 300, "the loss to be reported")
    assert fleet.coverage()["unsampled_seconds"] > 0.3
    fleet.await_samples(fleet.coverage()["samples"] + 200)
    assert_whole(fleet)
    coverage = fleet.coverage()
    assert coverage["lost"] / 997 <= 1.2 * coverage["unsampled_seconds"]
