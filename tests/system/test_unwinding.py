"""Stacks that are hard to get right: 32-bit code, inlined functions, and very deep recursion."""

import os
import re
from pathlib import Path

import pytest
from harness import ROOT, TARGETS, depth, flatten, names, until

NARROW = ["narrow", "narrow-nopie", "narrow-lld", "narrow-static"]


def last_crash(fleet, *command, **settings):
    fleet.watch(*command, **settings)
    return fleet.only_crash()["latest"]


@pytest.mark.parametrize("layout", NARROW)
def test_samples_of_a_32_bit_program_are_whole(fleet, layout):
    wanted = {"realign", "count", "__kernel_vsyscall", "on_signal_with_details", "main"}
    if layout != "narrow-static":
        wanted.add("sched_getcpu@plt")
    agent = fleet.agent("--crashes", "off", "--", TARGETS / layout, "busy", hz=2999)
    fleet.await_samples(3000)
    until(lambda: wanted <= set(fleet.functions()), f"samples in each of {wanted}")
    if layout != "narrow-nopie":
        until(lambda: any(name.startswith("__x86.get_pc_thunk") for name in fleet.functions()), "a thunk")
    agent.stop()
    stacks = fleet.stacks()
    assert sum(stack["percent"] for stack in stacks if not stack["complete"]) < 1
    for stack in stacks:
        functions = names(stack["frames"])
        if "on_signal" in functions:
            assert stack["complete"] and "work" in functions[functions.index("<signal handler called>"):]


def test_a_process_that_overwrites_its_vdso_spoils_no_other_stacks(lab, fleet):
    spoiler = lab.start(TARGETS / "narrow-nopie", "spoil_vdso")
    if spoiler.read_line() != "spoiled":
        pytest.skip("this kernel does not let a process write to its vDSO")
    honest = lab.start(TARGETS / "narrow", "busy")
    fleet.agent("--crashes", "off", "--pid", spoiler.pid, "--pid", honest.pid)

    def in_vdso(service):
        return [stack for stack in fleet.stacks("--service", service)
                if flatten(stack["frames"])[0]["module"] == "[vdso]"]
    until(lambda: any("work" in names(stack["frames"]) for stack in in_vdso("narrow")), "a stack through the vDSO")
    assert not any(stack["complete"] for stack in until(lambda: in_vdso("narrow-nopie"), "a sample of the spoiler"))


@pytest.mark.parametrize("layout", NARROW)
@pytest.mark.parametrize("mode, top", [("write_nowhere", []), ("call_null", ["[unknown]"])])
def test_a_32_bit_crash_is_whole(fleet, layout, mode, top):
    (thread,) = last_crash(fleet, TARGETS / layout, mode)["threads"]
    assert names(thread["frames"])[:len(top) + 2] == [*top, mode, "main"]
    assert thread["complete"] and names(thread["frames"])[-1] == "_start"


@pytest.mark.parametrize("layout", NARROW)
def test_a_32_bit_thread_is_whole_through_the_vdso_and_a_signal_frame(fleet, layout):
    crashed, waiting = last_crash(fleet, TARGETS / layout, "abort_in_thread")["threads"]
    stack = names(crashed["frames"])
    assert stack[0] == "__kernel_vsyscall" and crashed["complete"] and waiting["complete"]
    assert stack[stack.index("give_up") + 1] == "<signal handler called>" and "get_signalled" in stack


INLINER = ROOT / "tests/targets/inliner.cpp"
# The text of each line on the way to the fault, innermost first.
CALLS = ["*nowhere =", "store(price", "post(&price", "Till till(", "Till::ring(", "() += count", "Order().add(",
         "fill(1)", "shop::checkout("]


def build_inliner(lab, compiler, *flags):
    program = lab.new_path("inliner")
    lab.run(compiler, "-o", program, INLINER, *flags, check=True)
    return program


def frames_to_main(lab, program, *options):
    frames = last_crash(lab.aggregator(), program, options=options)["threads"][0]["frames"]
    return frames[:names(frames).index("main") + 1]


def assert_has_every_call(frames):
    source = INLINER.read_text().splitlines()
    assert len(frames) == len(CALLS)
    for frame, call in zip(frames, CALLS):
        assert Path(frame["file"]).name == INLINER.name and call in source[frame["line"] - 1]


@pytest.mark.parametrize("compiler, flags", [
    ("g++", "-gdwarf-5"), ("g++", "-gdwarf-4 -gz"), ("g++", "-g -flto"), ("g++", "-g -m32 -gz"),
    ("g++", "-g -Wl,--compress-debug-sections=zstd"), ("clang++", "-gdwarf-5 -fuse-ld=lld"), ("clang++", "-gdwarf-4"),
])
def test_inlined_frames_have_their_lines_and_the_names_that_their_symbols_would(lab, compiler, flags):
    inlined = frames_to_main(lab, build_inliner(lab, compiler, "-O2", *flags.split()))
    symbols = frames_to_main(lab, build_inliner(lab, compiler, "-O0"))
    assert_has_every_call(inlined)
    # clang numbers its lambdas in the order that it happens to meet them.
    spelled, real = (re.sub(r"\$_\d+", "$", "|".join(names(frames))) for frames in (inlined, symbols))
    assert "-m32" in flags or spelled == real
    assert len({frame["address"] for frame in inlined[:-1]}) == 1
    assert not any("line" in frame for frame in symbols)


@pytest.mark.parametrize("strip", ["--strip-all", "--strip-debug"])
def test_dwarf_is_found_in_a_separate_file(lab, strip):
    program = build_inliner(lab, "g++", "-O2", "-g")
    lab.run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, f"{program}.debug", check=True)
    lab.run("objcopy", strip, f"--add-gnu-debuglink={program}.debug", program, check=True)
    assert_has_every_call(frames_to_main(lab, program))


def test_what_dwz_shares_is_read_from_a_debug_directory_and_from_nowhere_else(lab):
    program, twin = (build_inliner(lab, "g++", "-O2", "-g") for _ in range(2))
    whole = names(frames_to_main(lab, program))
    shared = lab.new_path("debug") / ".dwz/shop.debug"
    shared.parent.mkdir(parents=True)
    lab.run("dwz", "-m", shared, program, twin, check=True)
    assert names(frames_to_main(lab, program, "--debug-dir", shared.parents[1])) == whole
    # Opening the path that the file names would now wait for ever.
    shared.unlink()
    os.mkfifo(shared)
    assert names(frames_to_main(lab, program)) == whole[-2:]


def test_the_file_that_split_dwarf_names_is_not_opened(lab):
    program = build_inliner(lab, "g++", "-O2", "-g", "-gsplit-dwarf")
    (split,) = lab.dir.glob("*.dwo")
    split.unlink()
    os.mkfifo(split)
    frames = frames_to_main(lab, program)
    assert names(frames) == ["shop::checkout(int)", "main"] and not any("line" in frame for frame in frames)


@pytest.mark.parametrize("compiler, flags", [("gcc", "-gdwarf-5"), ("gcc", "-gdwarf-4"), ("clang", "-gdwarf-5")])
def test_a_tail_call_is_shown_where_it_is_certain_and_only_there(lab, compiler, flags):
    program = lab.new_path("jumper")
    lab.run(compiler, "-O2", flags, "-o", program, ROOT / "tests/targets/jumper.c", check=True)
    for chain, expected in [("certain", ["store", "round_up", "book", "main"]), ("ambiguous", ["store", "main"])]:
        frames = last_crash(lab.aggregator(), program, chain)["threads"][0]["frames"]
        assert names(frames)[:len(expected)] == expected


def overflow(fleet, shape, kib, build="recurser"):
    crash = last_crash(fleet, TARGETS / build, shape, kib)
    thread = crash["threads"][0]
    assert crash["kind"] == "stack-overflow" and thread["complete"] and "run" in names(thread["frames"])
    frames = thread["frames"]
    return frames[:next(i for i, frame in enumerate(frames) if frame.get("function") == "run") + 1]


def runs(frames):
    return [frame for frame in frames if "repeat" in frame]


def assert_counts_fit_the_stack(frames):
    """Each frame of the recursion takes 16 bytes, so the stack pointers tell how many there truly are."""
    first, *_, last = flatten(frames)
    assert depth(frames) == pytest.approx((int(last["sp"], 16) - int(first["sp"], 16)) / 16, abs=2)


def test_an_overflow_of_a_million_frames_is_unwound_to_its_root(fleet):
    frames = overflow(fleet, "direct", 16384)
    assert names(frames) == ["direct", "direct", "run"] and frames[1]["repeat"] > 1000000
    assert_counts_fit_the_stack(frames)


def test_a_long_round_with_an_inner_run_folds_twice(fleet):
    frames = overflow(fleet, "nested", 4096)
    outer = max(runs(frames), key=lambda run: run["stack_bytes"])
    assert outer["repeat"] > 1000 and depth(outer["frames"]) == 201 and len(flatten(frames)) < 12
    assert_counts_fit_the_stack(frames)


def test_rounds_that_differ_are_shown_at_both_ends_and_counted_between(fleet):
    frames = overflow(fleet, "varying", 4096)
    assert len(flatten(frames)) < 50 and names(frames).count("[omitted]") == 1
    assert len({run["repeat"] for run in runs(frames)}) > 8
    assert all(run["stack_bytes"] == 16 * run["repeat"] for run in runs(frames))
    assert_counts_fit_the_stack(frames)


def test_a_run_that_a_signal_interrupts_is_two_runs(fleet):
    frames = overflow(fleet, "interrupted", 1024)
    assert [names([run]) for run in runs(frames)] == [["interrupted"]] * 2 and runs(frames)[1]["repeat"] == 1000
    assert "<signal handler called>" in names(frames)


def test_a_cycle_holds_its_inlined_frames(fleet):
    (run,) = runs(overflow(fleet, "visit", 1024, "recurser-g"))
    assert names([run]) == ["visit_child", "visit"] and run["stack_bytes"] == 16 * run["repeat"]
    assert all(re.search(r"recurser\.c$", frame["file"]) for frame in run["frames"])


@pytest.mark.parametrize("shapes, title", [
    (["direct"], "direct"), (["nested", "varying"], "inner, outer"), (["interrupted"], "interrupted")])
def test_an_overflow_has_one_signature_at_any_size_of_stack(fleet, shapes, title):
    commands = [f"{TARGETS / build} {shape} {kib} {padding}" for build in ["recurser", "recurser-g"]
                for shape in shapes for kib in [64, 256, 4096] for padding in [0, 16, 1000]]
    fleet.watch("sh", "-c", "; ".join(commands) + "; :")
    (crash,) = fleet.await_crashes(len(commands))
    assert crash["title"] == f"stack-overflow in {title}"
