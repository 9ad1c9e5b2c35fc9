"""`fleetstack threads --core` reads the cores that the kernel writes."""

import base64
import gzip
import json

import pytest
from harness import TARGETS, Lab, names
from listings import check_cut_cores, listing

DUMP = "ulimit -c unlimited; ulimit -s 256; cd /work"


@pytest.fixture
def lab():
    lab = Lab()
    yield lab
    lab.close()


def dump_asleep(guest, program, before="true", mode="deadlock 2"):
    pid = guest.start(f"sh -c '{DUMP}; {before}; mkfifo in; exec {program} {mode} <>in'", "/work/said")
    guest.await_success(f"grep -q ready /work/said && ! grep -q '^State:.[^S]' /proc/{pid}/task/*/status")
    guest.sh(f"kill -ABRT {pid}")
    guest.await_success(f"! grep -qs '^State:.[^Z]' /proc/{pid}/task/*/status")
    return pid


def read_core(guest):
    return json.loads(guest.sh("fleetstack threads --core /work/core --json"))


@pytest.mark.parametrize("program", ["waiter", "waiter-32"])
def test_a_core_explains_a_hang(guest, program):
    pid = dump_asleep(guest, program)
    snapshot = read_core(guest)
    assert (snapshot["pid"], snapshot["program"], snapshot["signal"]) == (pid, program, "SIGABRT")
    assert all(thread["complete"] for thread in snapshot["threads"]) and len(snapshot["threads"]) == 4
    first, second = [thread for thread in snapshot["threads"] if "diner" in names(thread["frames"])]
    assert (first["wait"]["owner_tid"], second["wait"]["owner_tid"]) == (second["tid"], first["tid"])
    (note,) = snapshot["notes"]
    assert "deadlock" in note


def test_the_thread_that_faulted_comes_first(guest):
    guest.run(f"({DUMP}; crasher checkout)")
    snapshot = read_core(guest)
    offender = snapshot["threads"][0]
    assert snapshot["signal"] == "SIGSEGV" and "The fault was at the address" in snapshot["notes"][0]
    assert offender["crashed"] and "wait" not in offender and "main" in names(offender["frames"])


def test_files_whose_first_page_was_not_dumped_are_not_trusted(guest):
    dump_asleep(guest, "waiter", "echo 3 >/proc/self/coredump_filter")
    snapshot = read_core(guest)
    assert all(len(thread["frames"]) == 1 for thread in snapshot["threads"])
    assert any("libc.so.6 cannot be verified" in note and "coredump_filter" in note for note in snapshot["notes"])


def test_a_core_from_another_host_is_read_at_any_length(guest, lab):
    dump_asleep(guest, "waiter")
    core = lab.new_path("core")
    core.write_bytes(gzip.decompress(base64.b64decode(guest.sh("gzip </work/core | base64"))))
    options = ["--executable", TARGETS / "waiter"]
    assert all(thread["complete"] for thread in listing(lab, "--core", core, *options)["threads"])
    size = core.stat().st_size
    counts = check_cut_cores(lab, core, [*range(1, 12000, 600), *range(12000, size, size // 60)], *options)
    assert counts == sorted(counts, reverse=True) and len(set(counts)) > 5 and counts[-1] == 0


def test_a_core_has_the_heap_of_its_process(guest):
    dump_asleep(guest, "hoarder-stripped", mode="hoard")
    report = json.loads(guest.sh("fleetstack heap why --core /work/core --json"))
    assert not report["partial"] and report["rooted"]["count"] > 1600
    assert [(row["type"], row["count"]) for row in report["unrooted"]["types"]] == [("shop::Invoice", 300)]
