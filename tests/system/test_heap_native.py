"""`fleetstack heap` on glibc's malloc: what is counted, what is a root, and what cannot be read."""

import os
import random
import re
import signal
import sys
from pathlib import Path

import pytest
from clerks import CLI, assert_refused
from dotnet import Dotnet
from dotnet_heaps import hoard as start_dotnet
from harness import TARGETS, children_of, require, status_field, until
from hoarding import PATIENT, await_ready, counts, heap, hoard, run_heap
from listings import gcore, listing, start_asleep
from sitting import await_asleep

HOARD = {"shop::Order": 1000, "shop::Invoice": 300, "shop::Ticket<7>": 600, "block of 104 B": 40,
         "block of 728 B": 40, "block of 200 B": 1, "block of 256-512 KiB": 5, "block of 512-1024 KiB": 4}


def saved_core(lab, process):
    core = lab.new_path("core")
    catcher = lab.start(CLI, "catch", "--on", "SIGWINCH", "--save-core", core, process.pid)
    until(lambda: process.send_signal(signal.SIGWINCH) or catcher.poll() is not None, "the catch")
    assert catcher.returncode == 0, catcher.log()
    return core


def target_of(lab, process, source):
    if source == "live":
        return [process.pid]
    return ["--core", gcore(lab, process.pid) if source == "gcore" else saved_core(lab, process)]


def assert_whole(report, expected):
    assert (report["partial"], report["notes"]) == (False, [])
    assert {name: counts(report).get(name) for name in expected} == expected


def addresses(report):
    return {block["address"] for block in report["objects"]}


@pytest.mark.parametrize("program, source", [
    ("hoarder", "live"), ("hoarder", "gcore"), ("hoarder", "saved"), ("hoarder-lld", "live"),
    ("hoarder-stripped", "live"), ("hoarder-stripped", "saved")])
def test_a_known_population_is_counted_exactly(lab, program, source):
    hoarder = hoard(lab, "hoard", program=program, env={"MALLOC_ARENA_MAX": "4" if source != "gcore" else "1"})
    target = target_of(lab, hoarder, source)
    report = heap(lab, "stat", *target)
    # A thread's cache is a block of 648 bytes.
    assert_whole(report, {**HOARD, "block of 648 B": None})
    assert report["conservative"] and report["heap"].endswith("1 arena" if source == "gcore" else "4 arenas")
    assert [row["bytes"] for row in report["types"] if row["type"] == "shop::Order"] == [40000]
    assert addresses(heap(lab, "list", *target, "--min-size", "512K")) == {
        address for name, address in hoarder.at.items() if name.startswith("aligned")}
    why = heap(lab, "why", *target)
    assert counts(why["unrooted"]) == {"shop::Invoice": 300} and why["unrooted"]["leaked"]


@pytest.mark.parametrize("tunables", ["tcache_count=0", "tcache_count=1000:glibc.malloc.tcache_max=200",
                                      "mxfast=0:glibc.malloc.perturb=0:glibc.malloc.hugetlb=1"])
def test_tuning_changes_no_count(lab, tunables):
    hoarder = hoard(lab, "hoard", env={"GLIBC_TUNABLES": f"glibc.malloc.{tunables}"})
    assert_whole(heap(lab, "stat", hoarder.pid), HOARD)


def test_list_show_and_why_agree_on_one_block(lab):
    hoarder = hoard(lab, "hoard")
    order, note = hoarder.at["order"], hoarder.at["note"]
    (row,) = heap(lab, "stat", hoarder.pid, "--type", "shop::O*")["types"]
    orders = addresses(heap(lab, "list", hoarder.pid, "--type", row["method_table"]))
    assert len(orders) == 1000 and order in orders
    assert addresses(heap(lab, "list", hoarder.pid, "--type", "block of 200 B")) == {note}
    leaked = addresses(heap(lab, "list", hoarder.pid, "--unrooted"))
    assert len(leaked) == 300 and hoarder.at["invoice"] in leaked

    vtable, pointer, text, *_ = heap(lab, "show", hoarder.pid, order)["fields"]
    assert vtable["value"] == f"{row['method_table']} of shop::Order" and '"top-secr"' in text["value"]
    assert (pointer["offset"], pointer["object"]["address"], pointer["object"]["bytes"]) == (8, note, 200)

    (root,) = heap(lab, "root", hoarder.pid, note)["roots"]
    assert root["where"] == "global shop::orders" and root["conservative"]
    assert [(step["address"], step["field"]) for step in root["path"][1:]] == [(order, "+0x0"), (note, "+0x8")]
    (holder,) = [holder for holder in heap(lab, "why", hoarder.pid, "--limit", 0)["holders"]
                 if holder["root"].get("variable") == "shop::orders"]
    assert (holder["retained_count"], holder["retained_bytes"]) == (1002, 8008 + 40000 + 200)
    assert "conservative" in run_heap(lab, "why", hoarder.pid).stdout
    assert "the block is leaked" in run_heap(lab, "root", hoarder.pid, hoarder.at["invoice"]).stdout


@pytest.mark.parametrize("source", ["live", "saved"])
def test_each_kind_of_root_is_found_and_named(lab, source):
    hoarder = hoard(lab, "roots", 1)
    target = target_of(lab, hoarder, source)
    expected = {
        "global": r"global shop::cache\+0x8$",
        "interior": r"global .*::kept$",
        "last-word": r"global .*::kept\+0x8$",
        "in-mapped": r"global .*::kept\+0x10$",
        "anonymous": r"other memory \(0x",
        "main": rf"variable in_main \(rsp\+0x\w+\) in .*roots.* at .*hoarder.cpp:\d+, on thread {hoarder.pid}",
        "stack": r"variable basket .* in .*hold_on_stack",
        "register": r"a register \(r13\) in .*hold_in_register",
        "handler": r"variable in_handler .* in .*hold_in_handler",
        "interrupted": r"variable interrupted .* in .*hold_on_other_stack",
        "thread-local": r"thread-local shop::session \(fs-0x8\) on thread",
        "specific": r"thread-local storage \(fs\+0x",
    }
    for name, pattern in expected.items():
        (root,) = heap(lab, "root", *target, hoarder.at[name])["roots"]
        assert re.match(pattern, root["where"]) and root["path"][-1]["address"] == hoarder.at[name]
    assert addresses(heap(lab, "list", *target, "--unrooted")) == {
        hoarder.at[name] for name in ["dead-frame", "before-free", "in-freed", "before-top"]}
    on_threads = {block["address"]: block["place"] for thread in listing(lab, *target, "--objects", *PATIENT)["threads"]
                  for block in thread["objects"]}
    assert on_threads[hoarder.at["register"]] == "r13" and {hoarder.at["stack"], hoarder.at["main"]} <= set(on_threads)
    assert hoarder.at["global"] not in on_threads


def test_a_threads_id_is_not_taken_for_the_start_of_its_stack(lab):
    namespace = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    require(lab.run(*namespace, "true").returncode == 0, "needs namespaces")
    script = 'echo 3000 >/proc/sys/kernel/ns_last_pid && exec "$0" roots 1'
    hoarder = lab.start(*namespace, "sh", "-c", script, TARGETS / "hoarder")
    hoarder.at = {}
    await_ready(hoarder)
    (pid,) = children_of(hoarder.pid)
    await_asleep(pid)
    assert [root["kind"] for root in heap(lab, "root", pid, hoarder.at["anonymous"])["roots"]] == ["memory"]


def test_a_global_without_a_symbol_is_given_by_its_place(lab):
    hoarder = hoard(lab, "roots", 1, program="hoarder-stripped")
    (root,) = heap(lab, "root", hoarder.pid, hoarder.at["global"])["roots"]
    assert re.fullmatch(r"global hoarder-stripped\+0x\w+", root["where"]) and "variable" not in root


def test_untouched_pages_stay_untouched(lab):
    require(Path("/proc/sys/vm/overcommit_memory").read_text() != "2\n", "needs to overcommit memory")
    hoarder = hoard(lab, "roots", 64 << 10)
    page_tables = status_field(hoarder.pid, "VmPTE")
    (root,) = heap(lab, "root", hoarder.pid, hoarder.at["anonymous"])["roots"]
    assert root["kind"] == "memory" and status_field(hoarder.pid, "VmPTE") == page_tables


@pytest.mark.parametrize("how", ["sbrk", "blocked"])
def test_arenas_in_several_pieces_are_read_whole(lab, how):
    hoarder = hoard(lab, "scattered", how)
    assert_whole(heap(lab, "stat", hoarder.pid), {"shop::Ticket<1>": 1500, "shop::Ticket<2>": 1500,
                                                  "block of 2-4 KiB": 1500})
    assert heap(lab, "why", hoarder.pid)["unrooted"]["count"] == 0


def test_a_long_fast_bin_is_free(lab):
    assert_whole(heap(lab, "stat", hoard(lab, "thinned", 100000).pid), {"shop::Link": 10000, "block of 24 B": None})


def test_lists_without_safe_linking_are_followed(lab):
    assert_whole(heap(lab, "stat", hoard(lab, "plain", program="hoarder-stripped").pid), {"block of 104 B": 1})


def test_a_long_path_is_shortened(lab):
    hoarder = hoard(lab, "many", 100000)
    (root,) = heap(lab, "root", hoarder.pid, hoarder.at["tail"])["roots"]
    assert len(root["path"]) + sum(step.get("skipped", 0) for step in root["path"]) == 100000 > 10 > len(root["path"])


@pytest.mark.parametrize("threads", [0, 3])
def test_a_program_that_is_always_in_malloc_gets_an_answer(lab, threads):
    hoarder = hoard(lab, "busy", threads)
    for _ in range(3):
        report = heap(lab, "stat", hoarder.pid)
        assert not report["partial"] and counts(report)["shop::Order"] == 1000


@pytest.mark.parametrize("how, words", [("overflow", "may have been overrun"), ("zero", "may have been overrun"),
                                        ("loop", "loops"), ("stray", "breaks off"), ("mapped", "1 mmapped blocks")])
def test_a_corrupt_heap_gives_a_partial_answer_at_once(lab, how, words):
    hoarder = hoard(lab, "corrupt", how)
    report = heap(lab, "stat", hoarder.pid)
    (note,) = report["notes"]
    assert (report["partial"], report["pauses"], counts(report)["shop::Order"]) == (True, 1, 100)
    assert words in note and (hoarder.at["victim"] in note) == ("overrun" in words)
    held = heap(lab, "root", hoarder.pid, hoarder.at["held-from-beyond"])
    assert not held["leaked"] and held["unread_roots"]


def test_a_damaged_core_never_stops_the_reader(lab):
    core = saved_core(lab, hoard(lab, "hoard", env={"MALLOC_ARENA_MAX": "2", "MALLOC_TOP_PAD_": "0"}))
    chance, outcomes = random.Random(1), set()
    with open(core, "r+b", buffering=0) as file:
        places = []
        for page in range(16 << 10, min(core.stat().st_size, 80 << 20), 4096):
            data = os.pread(file.fileno(), 4096, page)
            places += [page + at for at in range(0, 4096, 8) if data[at] and not data[at + 7]] if any(data) else []
        for _ in range(12):
            words = {place: os.pread(file.fileno(), 8, place) for place in chance.sample(places, 60)}
            for place in words:
                os.pwrite(file.fileno(), chance.choice([*words.values(), bytes(8), b"\xf1" * 8]), place)
            result = run_heap(lab, "why", "--core", core)
            assert result.returncode == 0 or "no malloc of glibc" in result.stderr, result.stderr
            outcomes.add("Partial" in result.stdout)
            for place, word in words.items():
                os.pwrite(file.fileno(), word, place)
        file.truncate(places[len(places) // 4])
    assert True in outcomes and run_heap(lab, "why", "--core", core).returncode in (0, 1)


@pytest.mark.parametrize("library, name", [("libjemalloc.so.2", "jemalloc"), ("libasan.so.8", "AddressSanitizer")])
def test_another_allocator_is_named(lab, library, name):
    require(Path("/usr/lib/x86_64-linux-gnu", library).exists(), f"needs {library}; run tests/run")
    hoarder = hoard(lab, "many", 10, env={"LD_PRELOAD": library})
    assert_refused(run_heap(lab, "stat", hoarder.pid), f"uses {name}")


def test_a_32_bit_process_is_refused(lab):
    assert_refused(run_heap(lab, "stat", start_asleep(lab, "waiter-32", "deadlock", 2).pid), "32-bit")


def test_a_runtimes_own_heap_is_named(lab):
    python = lab.start(sys.executable, "-c", "print(flush=True); input()")
    python.read_line()
    report = heap(lab, "stat", python.pid)
    assert not report["partial"] and report["total"]["count"] and "CPython" in report["notes"][0]


def test_native_reads_the_malloc_of_a_dotnet_process(lab):
    process = start_dotnet(lab, Dotnet(8))
    assert heap(lab, "stat", process.pid)["runtime"] != "native"
    report = heap(lab, "why", process.pid, "--native")
    assert (report["runtime"], report["partial"]) == ("native", False) and ".NET" in report["notes"][0]
    assert report["rooted"]["count"] > report["unrooted"]["count"]
