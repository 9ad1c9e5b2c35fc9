"""Names from what the host has: debug files of every kind, musl, containers, and the kernel."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BIN, ROOT, TARGETS, children_of, flatten, names, require, status_field, until
from listings import listing
from sitting import await_asleep, seat

SOURCE = ROOT / "tests/targets/porter.c"
FLAGS = ["-O2", "-fno-optimize-sibling-calls", "-pthread", "-Wl,--build-id"]
INLINED = ["weigh", "price", "check_out"]
BUILDS = {
    "glibc": ["gcc", "-g"], "anonymous": ["gcc", "-g", "-Wl,--build-id=none"], "static": ["gcc", "-g", "-static"],
    "shifted": ["gcc", "-g", "-falign-functions=256", "-fno-omit-frame-pointer", "-gdwarf-4"],
    "musl": ["musl-gcc"], "musl-static": ["musl-gcc", "-static"], "musl-stripped": ["musl-gcc", "-static", "-s"],
    "musl-bare": ["musl-gcc", "-fno-asynchronous-unwind-tables"],
}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    return tmp_path_factory.mktemp("porter")


@pytest.fixture
def build(lab, compiled):
    """Gives a copy of one build of porter.c, as `app` in a folder of its own."""
    def copy(kind):
        compiler, *flags = BUILDS[kind]
        require(shutil.which(compiler), f"needs {compiler}; run tests/run")
        if not (compiled / kind).exists():
            subprocess.run([compiler, *FLAGS, *flags, "-o", compiled / kind, SOURCE], check=True)
        return lab.copy(compiled / kind, "app")
    return copy


def line_of(text):
    (number,) = (i for i, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)
    return number


def split_off(lab, program, *options, strip="--strip-all"):
    """Strips the program, and returns its debug file, which is in no place that is searched."""
    debug = lab.new_path("symbols") / "app.debug"
    debug.parent.mkdir()
    lab.run("objcopy", "--only-keep-debug", *options, program, debug, check=True)
    lab.run("objcopy", strip, f"--add-gnu-debuglink={debug}", program, check=True)
    return debug


def place(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.move(file, path))


def in_tree(lab, program):
    build_id = re.search(r"Build ID: (\w+)", lab.run("readelf", "-n", program).stdout)[1]
    return f".build-id/{build_id[:2]}/{build_id[2:]}.debug"


def crash_of(lab, *command, options=()):
    fleet = lab.aggregator()
    fleet.watch(*command, options=options)
    return fleet.only_crash()


def frames_of(crash):
    return crash["latest"]["threads"][0]["frames"]


def await_stack(fleet, innermost, *filters):
    return until(lambda: next((stack for stack in fleet.stacks(*filters)
                               if names(stack["frames"])[:len(innermost)] == innermost), None), innermost)


def percent(stacks, wanted):
    return sum(stack["percent"] for stack in stacks if wanted(stack))


def assert_inlined_everywhere(lab, fleet, program, *options):
    frames = frames_of(crash_of(lab, program, "fault", options=options))[:3]
    assert names(frames) == INLINED and all(frame["file"].endswith("porter.c") and frame["line"] for frame in frames)
    fleet.agent(*options, "--", program, "work", detailed=True)
    hot = await_stack(fleet, INLINED)["frames"]
    assert names(hot)[3:6] == ["work", "run_mode", "main"]
    assert [(frame["file"], frame["line"]) for frame in hot[1:3]] == [(f["file"], f["line"]) for f in frames[1:]]


@pytest.mark.parametrize("method, mark", [("zlib", "ZLIB"), ("zstd", "ZSTD"), ("zlib-gnu", ".zdebug_info")])
def test_compressed_dwarf_gives_inlined_frames(lab, fleet, build, method, mark):
    program = build("glibc")
    lab.run("objcopy", f"--compress-debug-sections={method}", program, check=True)
    assert mark in lab.run("readelf", "-tW", program).stdout
    assert_inlined_everywhere(lab, fleet, program)


@pytest.mark.parametrize("strip", ["--strip-all", "--strip-debug"])
def test_dwarf_in_the_build_id_tree_gives_inlined_frames(lab, fleet, build, strip):
    program, tree = build("static"), lab.new_path("debug")
    place(split_off(lab, program, "--compress-debug-sections", strip=strip), tree / in_tree(lab, program))
    assert_inlined_everywhere(lab, fleet, program, "--debug-dir", tree)


def test_inlined_frames_of_two_builds_meet_and_share_their_time_rightly(lab, fleet, build):
    for host in ["glibc", "shifted"]:
        agent = fleet.agent("--host-name", host, "--", build(host), "work", detailed=True, hz=2999)
        await_stack(fleet, INLINED, "--host", host)
        fleet.await_function("price", "--host", host)
        until(lambda host=host: fleet.functions("--host", host)["weigh"]["self_samples"] > 1200, "enough samples")
        until(lambda agent=agent: not [pid for pid in children_of(agent.pid)
                                       if status_field(pid, "Name") == "fleetstack-inli"], "the helper to go")
        agent.stop()
    stack, functions = await_stack(fleet, INLINED), fleet.functions()
    assert stack["hosts"] == 2 and stack["complete"]
    assert [frame.get("inlined", False) for frame in stack["frames"][:3]] == [True, True, False]
    assert [frame["line"] for frame in stack["frames"][1:3]] == [line_of("\tweigh(label)"), line_of("\tprice(label)")]
    # Five points are six standard deviations.
    assert functions["weigh"]["total_samples"] / functions["price"]["total_samples"] == pytest.approx(0.8, abs=0.05)


def test_stacks_that_differ_in_a_line_are_one_unless_lines_are_asked_for(lab, fleet, build):
    fleet.agent("--", build("glibc"), "twice", detailed=True)

    def calls(*options):
        return [stack["frames"][3] for stack in fleet.stacks(*options) if names(stack["frames"])[:3] == INLINED]
    wanted = {line_of("check_out(&first)"), line_of("check_out(&second)")}
    until(lambda: {frame.get("line") for frame in calls("--lines")} == wanted, "both calls")
    (merged,) = calls()
    assert merged["file"].endswith("porter.c") and "line" not in merged
    assert [row["function"] for row in fleet.query("top", "--limit", "0")["functions"]].count("work_twice") == 1


def test_a_profile_names_inlined_cpp_as_a_crash_does(lab, fleet):
    program = lab.new_path("shop")
    lab.run("g++", "-O1", "-g", "-o", program, ROOT / "tests/targets/shop.cpp", check=True)

    def callers(frames):
        found = [(frame["function"], frame.get("inlined", False)) for frame in flatten(frames)]
        start = next((i for i, (name, _) in enumerate(found) if name.startswith("shop::reserve")), len(found))
        return found[start:][:7]
    wanted = callers(frames_of(crash_of(lab, program, "throw")))
    assert any("std::__invoke_impl" in name and inlined for name, inlined in wanted)
    fleet.agent("--", program, detailed=True)
    until(lambda: any(callers(stack["frames"]) == wanted for stack in fleet.stacks()), "the same frames")


@pytest.mark.parametrize("damage, options, reason", [
    (False, ["--inlining-limit", "1K"], "raise --inlining-limit"), (True, [], "damaged")])
def test_dwarf_that_is_not_read_costs_only_the_inlined_frames(lab, fleet, build, damage, options, reason):
    program = build("glibc")
    if damage:
        lab.run("objcopy", "--compress-debug-sections=zlib-gnu", program, check=True)
        image = program.read_bytes()
        program.write_bytes(re.sub(rb"(?s)(ZLIB.{8}).{4}", rb"\1junk", image))
    fleet.agent(*options, "--", program, "work", detailed=True)
    # The C library's debug file, if there is one, is over that limit too.
    note = rf"lack the inlined functions and lines of (app|libc|ld)\S*: .*{reason}"
    until(lambda: re.search(note, " ".join(fleet.text("hosts").split())), "the note")
    assert await_stack(fleet, ["check_out", "work"])["complete"] and "weigh" not in fleet.functions()


@pytest.mark.parametrize("is_whole", [True, False])
def test_minidebuginfo_names_a_stripped_program(lab, fleet, build, is_whole):
    program = build("glibc")
    mini = split_off(lab, program)
    lab.run("strip", "--strip-debug", mini, check=True)
    lab.run("xz", mini, check=True)
    packed = Path(f"{mini}.xz")
    packed.write_bytes(packed.read_bytes()[:None if is_whole else -100])
    lab.run("objcopy", f"--add-section=.gnu_debugdata={packed}", program, check=True)
    found = names(frames_of(crash_of(lab, program, "fault")))[:3]
    if not is_whole:
        assert all(name.startswith("app+0x") for name in found)
        return
    assert found == ["check_out", "fault", "main"]
    fleet.agent("--", program, "work")
    await_stack(fleet, ["check_out", "work", "main"])


def test_without_a_build_id_a_linked_debug_file_must_have_its_checksum(lab, build):
    program = build("anonymous")
    debug = place(split_off(lab, program), program.parent / ".debug/app.debug")
    assert names(frames_of(crash_of(lab, program, "fault")))[:3] == INLINED
    debug.write_bytes(debug.read_bytes() + b"\0")
    assert names(frames_of(crash_of(lab, program, "fault")))[0].startswith("app+0x")


@pytest.mark.parametrize("kind", ["musl", "musl-static", "musl-stripped", "musl-bare", "static"])
def test_samples_in_the_c_library_reach_the_root_through_threads_and_signals(lab, fleet, build, kind):
    agent = fleet.agent("--pid", seat(lab, "library", program=build(kind)).pid, "--crashes", "off", hz=1999)
    fleet.await_samples(2000)
    until(lambda: fleet.functions().get("<signal handler called>", {}).get("total_samples", 0) > 200, "the handler")
    agent.stop()
    stacks = fleet.stacks()
    assert percent(stacks, lambda stack: stack["complete"]) >= 99
    whole = [names(stack["frames"]) for stack in stacks if stack["complete"]]
    assert len({stack[-1] for stack in whole}) == 2
    if kind == "musl-stripped":
        return
    for stack in whole:
        own = [name for name in stack if name in ("sort_labels", "on_signal", "sort_when_signalled", "use_library")]
        assert own in (["sort_labels", "use_library"], ["use_library"], ["sort_when_signalled"],
                       ["on_signal", "sort_when_signalled"], ["sort_labels", "on_signal", "sort_when_signalled"])
        assert "compare" not in stack or "sort_labels" in stack
    assert any(stack[0] == "compare" for stack in whole)


@pytest.mark.parametrize("kind", ["musl", "musl-static", "static"])
def test_a_crash_inside_the_c_library_is_whole_and_blames_the_program(lab, build, kind):
    program = build(kind)
    crash = crash_of(lab, program, "assert")
    assert crash["title"] == "abort in check_stock" and crash["latest"]["threads"][0]["complete"]
    crash = crash_of(lab, program, "handler")
    found = names(frames_of(crash))
    assert crash["title"] == "segfault in print_label" and crash["latest"]["threads"][0]["complete"]
    assert found[found.index("print_label") + 1] == "<signal handler called>"
    assert "main" in found[found.index("fault_in_handler"):][:3] and found[-1] == "_start"


def test_a_sleeping_thread_of_musl_is_whole(lab, build):
    (thread,) = listing(lab, seat(lab, "doze", program=build("musl")).pid)["threads"]
    assert thread["complete"] and {"doze", "main", "_start"} <= set(names(thread["frames"]))


def contain(root, way):
    """Words to put before a command, so that it runs with that root. With `pivot`, ours never shows its files."""
    if way == "chroot":
        return ["chroot", root]
    script = 'mount -t tmpfs none "$0.mount" && cp -a "$0/." "$0.mount" && cd "$0.mount" && rm -r "$0" && ' \
             'pivot_root . . && exec "$@"'
    os.mkdir(f"{root}.mount")
    return ["unshare", "--mount", "sh", "-c", script, root]


@pytest.mark.parametrize("way", ["pivot", "chroot"])
@pytest.mark.parametrize("link", ["opt/app.debug", "tree"])
@pytest.mark.parametrize("leads", ["inside", "outside"])
def test_a_containers_debug_files_are_found_within_its_root_and_no_link_leads_out(lab, fleet, build, way, link, leads):
    program, root = build("static"), lab.new_path("root")
    debug = split_off(lab, program, "--strip-debug")
    path = root / (f"usr/lib/debug/{in_tree(lab, program)}" if link == "tree" else link)
    place(program, root / "opt/app")
    path.parent.mkdir(parents=True, exist_ok=True)
    # The same absolute link; only the file moves.
    path.symlink_to(debug)
    if leads == "inside":
        place(debug, root / debug.relative_to("/"))
    target = seat(lab, "work", program="/opt/app", prefix=contain(root, way))
    fleet.attach(target.pid)
    fleet.await_samples(20)
    assert ("check_out" in fleet.functions()) == (leads == "inside")
    target.send_signal(signal.SIGABRT)
    assert ("work" in names(frames_of(fleet.only_crash()))) == (leads == "inside")


def test_a_containers_own_libraries_are_unwound_and_named_everywhere(lab, fleet):
    require(shutil.which("musl-gcc"), "needs musl-gcc; run tests/run")
    root = lab.new_path("root")
    library = root / "lib/libporter.so"
    library.parent.mkdir(parents=True)
    lab.run("musl-gcc", "-g", *FLAGS, "-shared", "-fPIC", "-o", library, SOURCE, check=True)
    lab.run("musl-gcc", "-o", root / "app", f"-L{library.parent}", "-lporter", check=True)
    shutil.copy("/lib/ld-musl-x86_64.so.1", library.parent)
    place(split_off(lab, library, "--compress-debug-sections"), root / "usr/lib/debug" / in_tree(lab, library))

    target = seat(lab, "work", program="/app", prefix=contain(root, "pivot"))
    (thread,) = listing(lab, target.pid)["threads"]
    fleet.attach(target.pid, detailed=True)
    stack = await_stack(fleet, INLINED)
    target.send_signal(signal.SIGABRT)
    for seen in [thread, stack, fleet.only_crash()["latest"]["threads"][0]]:
        (main,) = (frame for frame in seen["frames"] if frame["function"] == "main")
        assert seen["complete"] and (main["module"], main["line"]) == ("libporter.so", line_of("run_mode("))


@pytest.fixture
def needs_kallsyms():
    with open("/proc/kallsyms") as symbols:
        require(any(int(line.split()[0], 16) for line in symbols), "needs the addresses in /proc/kallsyms")


def in_kernel(stack):
    return [frame for frame in flatten(stack["frames"]) if frame["runtime"] == "kernel"]


@pytest.mark.usefixtures("needs_kallsyms")
def test_a_system_calls_stack_goes_on_into_the_kernel_and_top_still_shows_its_caller(lab, fleet):
    agent = fleet.agent("--pid", seat(lab, "zeros", program=TARGETS / "porter").pid, detailed=True)
    fleet.await_samples(500)
    agent.stop()
    stacks = fleet.stacks()
    assert percent(stacks, lambda stack: "vfs_read" in names(in_kernel(stack)) and stack["complete"]) > 80
    kernel = in_kernel(stacks[0])
    assert kernel[-1] == {"function": kernel[-1]["function"], "module": "[kernel]", "runtime": "kernel"}
    assert kernel[-1]["function"].startswith("entry_SYSCALL_64")
    assert names(stacks[0]["frames"])[len(kernel):][:3] == ["read", "read_zeros", "main"]

    first = fleet.query("top")["functions"][0]
    assert first["function"] == "read" and first["self_percent"] > 80
    rows = fleet.query("top", "--kernel", "--limit", "0")["functions"]
    assert rows[0]["runtime"] == "kernel" and sum(row["self_percent"] for row in rows) == pytest.approx(100)


@pytest.mark.parametrize("prefix, options, note", [
    ([], ["--no-kernel-frames"], ""),
    (["setpriv", "--bounding-set=-syslog"], [], "lack the kernel's frames: the kernel hides its addresses; fix: ")])
def test_kernel_frames_are_left_out_if_unwanted_or_hidden(lab, fleet, prefix, options, note):
    if prefix and int(lab.run(*prefix, "tail", "-n1", "/proc/kallsyms").stdout.split()[0], 16):
        pytest.skip("this kernel shows its addresses to everyone")
    target = seat(lab, "zeros", program=TARGETS / "porter")
    lab.start(*prefix, *fleet.agent_command("--hz", 997, "--flush", "100ms", "--pid", target.pid, *options))
    fleet.await_samples(100)
    until(lambda: note in " ".join(fleet.text("hosts").split()), "the note")
    assert names(fleet.stacks()[0]["frames"])[0] == "read" and not any(map(in_kernel, fleet.stacks()))


def test_threads_shows_where_a_thread_sleeps_in_the_kernel(lab):
    require(os.path.exists("/proc/self/stack"), "needs a kernel with /proc/PID/stack")
    target = seat(lab, "doze", program=TARGETS / "porter")
    await_asleep(target.pid)
    (plain,), (deep,) = (listing(lab, target.pid, *options)["threads"] for options in ([], ["--kernel"]))
    kernel = in_kernel(deep)
    assert any("pipe_read" in name for name in names(kernel)) and not any("address" in frame for frame in kernel)
    assert deep["frames"] == kernel + plain["frames"] and deep["complete"]

    result = lab.run("setpriv", "--bounding-set=-sys_admin", BIN / "fleetstack", "threads", target.pid, "--kernel")
    assert "CAP_SYS_ADMIN" in result.stdout and "doze" in result.stdout and "[kernel]" not in result.stdout


def test_sample_shows_where_a_thread_sleeps_in_the_kernel(lab):
    require(os.path.exists("/proc/self/stack"), "needs a kernel with /proc/PID/stack")
    target = seat(lab, "doze", program=TARGETS / "porter")
    await_asleep(target.pid)
    command = [BIN / "fleetstack", "sample", target.pid, "-s", 3, "-i", 5, "--json"]
    plain, deep = (json.loads(lab.run(*command, *options, check=True).stdout) for options in ([], ["--kernel"]))
    for part in ["threads", "stacks"]:
        kernel = in_kernel(deep[part][0])
        assert any("pipe_read" in name for name in names(kernel))
        assert deep[part][0]["frames"] == kernel + plain[part][0]["frames"]
    assert "CAP_SYS_ADMIN" in lab.run("setpriv", "--bounding-set=-sys_admin", *command, "--kernel").stdout
