"""Reading a .NET heap at a bad moment, in a bad state, from a far place, and with a bad debugging library."""

import os
import re
import signal
from pathlib import Path

import pytest
from clerks import Operator
from dotnet import Dotnet, in_container
from dotnet_burner import start
from dotnet_heaps import SERVER, SMALL, Heap, dump, hoard, order
from harness import BIN, TARGETS, children_of, has_ended, status_field, tracer_of, until
from listings import listing

DAC = "libmscordaccore.so"


@pytest.mark.parametrize("size, settings", [(100, {}), (100, SERVER), (200000, {})], ids=["small", "server", "large"])
def test_a_process_that_allocates_without_rest_is_counted_exactly(lab, dotnet, size, settings):
    process = hoard(lab, dotnet, "nodes 5000", f"churn {size}", DOTNET_GCgen0size=hex(1 << 20), **settings)
    heap = Heap(lab, process.pid)
    for _ in range(5):
        assert heap.counts()["Shop.Node"][0] == 5000
    assert heap.ask("list", "--unrooted", "--type", "Shop.Node")["objects"] == []
    order(process, "collect")


def test_an_address_that_has_changed_hands_is_refused(lab, dotnet):
    process = hoard(lab, dotnet, "fillers 1000", "collect", "collect")
    heap = Heap(lab, process.pid)
    before = [found["address"] for found in heap.ask("list", "--type", "Shop.Filler")["objects"]]

    def number(address, *options):
        return heap.ask("show", address, *options)["fields"][0]["value"]
    numbers = {address: number(address) for address in before[100:104]}
    order(process, "thin", "collect")
    outcomes = []
    for address, was in numbers.items():
        result = heap.run("root", address)
        outcomes.append(result.stderr)
        assert number(address) == was if result.returncode == 0 else re.search("stale|no object", result.stderr)
    assert any(outcomes) and "collected or moved" in heap.failure("root", "0x1000")
    fresh = heap.ask("list", "--type", "Shop.Filler")["objects"][100]["address"]
    assert heap.ask("root", fresh)["roots"] and number(fresh, "--as-is")


def test_a_corrupt_heap_gives_a_partial_and_labelled_result(lab, dotnet):
    process = hoard(lab, dotnet, "large 3", "fillers 1000", "corrupt")
    heap = Heap(lab, process.pid)
    answer = heap.ask("stat")
    counts = {row["type"]: row["count"] for row in answer["types"]}
    assert answer["partial"] and "corrupt" in answer["notes"][0]
    assert counts["Shop.Filler"] == 500 and counts["System.Int64[]"] >= 3
    assert re.search(r"\nPartial +Some of the heap could not be read", heap.text("why"))


def test_a_cut_core_gives_an_error_or_says_so(lab):
    dotnet = Dotnet(10)
    core = dump(lab, dotnet, hoard(lab, dotnet, "nodes 200000", **SMALL))
    size = core.stat().st_size
    for eighths in range(7, 0, -1):
        os.truncate(core, size * eighths // 8)
        result = Heap(lab, "--core", core).run("why")
        assert "truncated" in result.stdout if result.returncode == 0 else "; fix: " in result.stderr


def test_a_heap_that_needs_too_long_is_refused_with_the_estimate(lab):
    process = hoard(lab, Dotnet(10), "nodes 2000000")
    result = lab.run(BIN / "fleetstack", "heap", "why", process.pid, "--max-pause", "25ms")
    assert result.returncode == 1 and re.search(r"for about \d.*the limit is 25ms; it was not paused", result.stderr)


def test_in_a_container_under_another_user_through_the_aggregator(lab, fleet, dotnet):
    (pid,) = children_of(start(lab, *in_container(lab, dotnet, "Hoard", "roots", "order")).pid)
    operator = Operator(fleet)
    operator.agent("web", "--pid", pid)
    until(lambda: tracer_of(pid), "the tracer to attach")
    heap = Heap(lab, pid, "--host", "web", "--server", fleet.url, "--token-file", fleet.data / "operator.token")
    (root,) = heap.ask("root", heap.address("Shop.ByLocal"))["roots"]
    assert (root["variable"], root["thread_name"]) == ("local", "holder")
    assert str(root["tid"]) in os.listdir(f"/proc/{pid}/task")
    assert "für Zoë" in heap.text("show", heap.address("Shop.Order"))
    assert not [path for path in fleet.data.rglob("*")
                if path.is_file() and re.search(b"Zo\xc3\xab|Shop.Order", path.read_bytes())]


def test_a_single_file_program_needs_a_library_of_its_version(lab, dotnet):
    process = start(lab, *dotnet.environment(lab), dotnet.publish(lab, "Hoard", "single-file"), "nodes 77")
    heap = Heap(lab, process.pid, "--debug-dir", dotnet.root)
    assert heap.counts()["Shop.Node"][0] == 77
    assert "the static field Shop.Program.list" in heap.text("why", "--limit", 100)


@pytest.fixture
def tampered(lab):
    """A self-contained program, and a function that replaces its DAC with a file of the same stated version."""
    dotnet = Dotnet(10)
    program = dotnet.publish(lab, "Hoard", "self-contained")
    library = program.with_name(DAC)
    # No installation on this host has such a build.
    runtime = program.with_name("libcoreclr.so")
    runtime.write_bytes(re.sub(rb"(@\(#\)Version [\d.]+ @Commit: )....", rb"\1test", runtime.read_bytes()))
    version = re.search(rb"@\(#\)Version [^\0]*\0", runtime.read_bytes())[0]
    return start(lab, *dotnet.environment(lab), program), lambda code: library.write_bytes(code + version)


def test_a_library_of_another_build_or_one_that_crashes_is_a_clear_error(lab, tampered):
    process, replace = tampered
    heap = Heap(lab, process.pid)
    assert re.search(rf"version 10\.\S+ @Commit: test\w+, but \S+/{DAC} is of version 10", heap.failure("stat"))
    replace(b"no code")
    assert "cannot be used" in heap.failure("stat")
    replace((TARGETS / "libcrashing-dac.so").read_bytes())
    assert re.search("crashed with SIGSEGV|gave up", heap.failure("why"))
    snapshot = listing(lab, process.pid, "--locals")
    assert snapshot["threads"] and "Only native frames have variables" in str(snapshot["notes"])
    order(process, "collect")


def test_the_library_runs_without_privilege_and_ends_with_its_inspector(lab, tampered):
    process, replace = tampered
    replace((TARGETS / "libspinning-dac.so").read_bytes())
    cli = lab.start(BIN / "fleetstack", "heap", "stat", process.pid)
    (inspector,) = until(lambda: children_of(cli.pid), "the inspector")
    (helper,) = until(lambda: children_of(inspector), "the helper")
    inherited = int(status_field(inspector, "Seccomp_filters"))
    until(lambda: int(status_field(helper, "Seccomp_filters")) == inherited + 2, "both filters")
    assert [status_field(helper, key) for key in ("Uid", "Gid", "NoNewPrivs")] == ["65534", "65534", "1"]
    assert int(status_field(helper, "CapPrm"), 16) == 0
    assert os.readlink(f"/proc/{helper}/root") == f"/proc/{helper}/fd"
    assert {os.readlink(path).split(":")[0] for path in Path(f"/proc/{helper}/fd").iterdir()} == {"/dev/null", "socket"}
    assert not re.search(r"Max (cpu time|address space) +unlimited", Path(f"/proc/{helper}/limits").read_text())
    order(process, "collect")
    os.kill(inspector, signal.SIGKILL)
    until(lambda: has_ended(helper), "the helper to end")
