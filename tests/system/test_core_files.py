"""`fleetstack threads --core` gives what can be trusted of a core, and says what cannot."""

import os
import random
import re
import shutil
import signal
import struct

import pytest
from harness import BIN, TARGETS, names, require, until
from listings import SMALL_STACKS, check_cut_cores, gcore, listing, run_threads, start_asleep


def stacks(snapshot):
    return {thread["tid"]: thread["frames"] for thread in snapshot["threads"]}


def take_core(lab, target="waiter"):
    process = start_asleep(lab, target, "deadlock", 2, prefix=SMALL_STACKS)
    return gcore(lab, process.pid), process.pid


def compress(lab, program, core):
    require(shutil.which(program), f"needs {program}; run tests/run")
    packed = lab.new_path("packed")
    assert lab.run("sh", "-c", f"{program} -c <{core} >{packed}").returncode == 0
    return packed


def diner_is_named(snapshot):
    return any("diner" in names(frames) for frames in stacks(snapshot).values())


@pytest.mark.parametrize("target", ["waiter", "waiter-32", "waiter-lld", "waiter-stripped"])
def test_a_core_has_the_stacks_of_its_process(lab, target):
    core, pid = take_core(lab, target)
    live, dead = listing(lab, pid), listing(lab, "--core", core)
    assert stacks(dead) == stacks(live) and all(thread["complete"] for thread in dead["threads"])
    assert [dead[key] for key in ["pid", "program", "bits"]] == [live[key] for key in ["pid", "program", "bits"]]
    assert len(dead["notes"]) == 1 and "deadlock" in dead["notes"][0]
    assert "signal" not in dead and not any("crashed" in thread for thread in dead["threads"])


def test_a_compressed_core_is_read_in_little_memory_and_leaves_no_file(lab):
    core, _ = take_core(lab)
    expected, room = listing(lab, "--core", core), lab.new_path("room")
    room.mkdir()
    os.truncate(core, 512 << 20)
    packed = compress(lab, "zstd", core)
    assert listing(lab, "--core", packed, env={"TMPDIR": str(room)}) == expected and not os.listdir(room)
    peak = lab.run("python3", "-c", "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
                   "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)",
                   BIN / "fleetstack", "threads", "--core", packed)
    assert int(peak.stderr) < 256 << 10
    failed = run_threads(lab, "--core", packed, env={"TMPDIR": str(room / "none")})
    assert failed.returncode == 1 and "fix: set TMPDIR" in failed.stderr


def test_a_changed_or_missing_program_names_nothing_until_it_is_found(lab):
    program = lab.copy("waiter")
    core, _ = take_core(lab, program)
    expected = stacks(listing(lab, "--core", core))
    build_id = re.search(r"Build ID: (\w+)", lab.run("readelf", "-n", program).stdout)[1]
    program.unlink()
    for words in ["is missing", "has changed"]:
        snapshot = listing(lab, "--core", core)
        assert any(f"{program} {words}" in note and build_id in note and "--executable" in note
                   for note in snapshot["notes"])
        for thread in snapshot["threads"]:
            *trusted, last = thread["frames"]
            assert not thread["complete"] and trusted == expected[thread["tid"]][:len(trusted)]
            assert last["module"] == program.name and last["function"].startswith(program.name) and "line" not in last
        shutil.copy(TARGETS / "waiter-lld", program)

    assert stacks(listing(lab, "--core", core, "--executable", TARGETS / "waiter")) == expected
    wrong = listing(lab, "--core", core, "--executable", TARGETS / "waiter-lld")
    assert not diner_is_named(wrong) and any("waiter-lld is not used" in note for note in wrong["notes"])

    debug = lab.new_path("debug")
    by_id = debug / ".build-id" / build_id[:2] / build_id[2:]
    by_id.parent.mkdir(parents=True)
    lab.run("objcopy", "--only-keep-debug", TARGETS / "waiter", f"{by_id}.debug", check=True)
    assert not diner_is_named(listing(lab, "--core", core, "--debug-dir", debug))
    lab.run("strip", "-o", by_id, TARGETS / "waiter", check=True)
    assert stacks(listing(lab, "--core", core, "--debug-dir", debug)) == expected


def test_a_program_without_a_build_id_counts_only_while_it_is_untouched(lab):
    program = lab.copy("waiter-anonymous")
    core, _ = take_core(lab, program)
    snapshot = listing(lab, "--core", core)
    assert diner_is_named(snapshot) and any("has no build ID" in note for note in snapshot["notes"])
    os.utime(program, (0, core.stat().st_mtime + 1))
    assert not diner_is_named(listing(lab, "--core", core))


def test_a_core_that_catch_saved_is_read_at_any_length(lab):
    process, core = start_asleep(lab, "waiter", "deadlock", 2, prefix=SMALL_STACKS), lab.new_path("core")
    expected = stacks(listing(lab, process.pid))
    catcher = lab.start(BIN / "fleetstack", "catch", "--on", "SIGWINCH", "--save-core", core, process.pid)
    until(lambda: process.send_signal(signal.SIGWINCH) or catcher.poll() is not None, "the catch")
    assert catcher.returncode == 0, catcher.log()
    snapshot = listing(lab, "--core", core)
    assert stacks(snapshot) == expected and snapshot["signal"] == "SIGWINCH"
    size = core.stat().st_size
    counts = check_cut_cores(lab, core, [3, 63, 500, *range(4000, size - 4096, size // 20)])
    assert counts == sorted(counts, reverse=True) and counts[0] > 4 and counts[-1] == 0


def test_a_cut_takes_the_threads_of_gcore_first(lab):
    core, _ = take_core(lab)
    assert check_cut_cores(lab, core, [core.stat().st_size // 2]) == [0]


def test_damaged_headers_and_notes_end_in_an_answer_or_an_error(lab):
    core, _ = take_core(lab)
    whole, dice = core.read_bytes(), random.Random(1)
    notes_at, = struct.unpack_from("<Q", whole, 64 + 8)
    files_at = whole.rindex(b"ELIFCORE")
    for first, size in [(16, 2000), (notes_at, 700), (files_at - 8, 600)] * 6:
        damaged = bytearray(whole)
        for _ in range(6):
            at = first + dice.randrange(size) // 4 * 4
            damaged[at:at + 4] = dice.choice([b"\xff" * 4, b"\0" * 4, dice.randbytes(4)])
        core.write_bytes(damaged)
        result = run_threads(lab, "--core", core, "--depth", 4)
        assert result.returncode == 0 or re.search(f"{core} is .*; fix: ", result.stderr), result.stderr


def test_what_is_no_core_gets_its_cause_and_a_remedy(lab):
    text, empty, fifo = lab.new_path("text"), lab.new_path("empty"), lab.new_path("fifo")
    text.write_text("hello\n" * 100)
    empty.touch()
    os.mkfifo(fifo)
    for path, words in [(text, "is not a core file; fix: "), (empty, "is empty; fix: "),
                        (lab.dir, "is a directory; fix: "), (fifo, "is not a regular file; fix: "),
                        (lab.dir / "none", "No such file"), (TARGETS / "waiter", "is a program or a library"),
                        (compress(lab, "zstd", text), "is not a core file"),
                        (compress(lab, "xz", text), "fix: unpack it with xz"),
                        (compress(lab, "lz4", text), "fix: unpack it with lz4")]:
        result = run_threads(lab, "--core", path)
        assert result.returncode == 1 and not result.stdout and words in result.stderr, result.stderr
