"""The `heap` commands on .NET: the leaking loop, exact counts, and what is in objects."""

import re
import signal

import pytest
from catching import Catch
from dotnet import Dotnet, line_with
from dotnet_heaps import DEBUG, SERVER, SMALL, Heap, dump, hoard, order
from harness import names, tracer_of, until
from listings import by_name, listing, run_threads

ARRAY = (128 << 20) + 24
POPULATION = ["nodes 30000", "sessions 700", "large 9", "pinned 11", "collect", "nodes 20000"]


def start_leak(lab, dotnet, options):
    process = lab.start(*dotnet.command(lab, "Leak", options=options))
    return process, int(process.read_line())


def test_why_explains_the_leaking_loop_of_a_debug_build(lab, dotnet):
    process, size = start_leak(lab, dotnet, DEBUG)
    heap = Heap(lab, process.pid)
    worker = by_name(listing(lab, process.pid, "--locals", "--objects", "--max-pause", "60s"))["worker"]
    (frame,) = [frame for frame in worker["frames"] if frame["function"] == "Shop.Program.Run"]
    assert {"name": "b", "type": "System.Byte[]", "value": "null", "argument": False} in frame["variables"]

    holder = heap.ask("why")["holders"][0]
    root, line = holder["root"], line_with("Leak.cs", "// wait")
    assert size > ARRAY and (holder["type"], holder["retained_bytes"]) == ("System.Byte[]", ARRAY)
    assert (root["kind"], root["tid"], root["temporary"], root["optimised"]) == ("stack", worker["tid"], True, False)
    assert (root["frame"]["function"], root["frame"]["line"]) == ("Shop.Program.Run", line)
    assert holder["address"] in [found["address"] for found in worker["objects"]]
    assert heap.ask("root", holder["address"])["roots"] == [root]
    text = heap.text("why")
    assert re.search(rf"""1. System.Byte\[] retains 128.0 MiB .*
   Held by a compiler temporary \(rbp-0x\w+\) in Shop.Program.Run at \S*Leak.cs:{line}, on thread \d+ "worker"
""", text) and "compiled without optimisation, as in a Debug build" in text

    process.send_line()
    assert int(process.read_line()) > ARRAY and not tracer_of(process.pid)


def test_in_a_release_build_the_array_is_gone(lab, dotnet):
    process, size = start_leak(lab, dotnet, ())
    heap = Heap(lab, process.pid)
    assert size < 1 << 20 and heap.ask("why")["rooted"]["bytes"] < 1 << 20
    assert heap.ask("list", "--min-size", "1M")["objects"] == []


def assert_population(heap):
    counts = heap.counts()
    assert counts["Shop.Node"] == (50000, 50000 * 32) and counts["Shop.Session"] == (700, 700 * 32)
    large = heap.ask("list", "--type", "long[]", "--min-size", "100K")["objects"]
    assert [(found["bytes"], found["area"]) for found in large] == [(160024, "large")] * 9
    pinned = heap.ask("list", "--type", "System.UInt16[]")["objects"]
    assert [found["bytes"] for found in pinned if found["area"] == "pinned"] == [224] * 11


@pytest.mark.parametrize("settings", [{}, SERVER, {"DOTNET_GCName": "libclrgc.so"}],
                         ids=["regions", "server", "segments"])
def test_counts_are_exact_live_and_from_a_core(lab, dotnet, settings):
    process = hoard(lab, dotnet, *POPULATION, **settings, **SMALL)
    live = Heap(lab, process.pid)
    assert_population(live)
    answer = live.ask("stat")
    assert ("server GC" in answer["heap"]) == (settings == SERVER)
    assert sum(row["bytes"] for row in answer["types"]) == answer["total"]["bytes"]
    areas = {area["name"]: area["count"] for area in answer["areas"]}
    assert areas["frozen"] and areas["generation 0"] >= 20000 and areas["generation 1"] + areas["generation 2"] >= 30000
    assert_population(Heap(lab, "--core", dump(lab, dotnet, process)))


def test_a_core_of_ours_has_the_holders_of_its_process(lab, dotnet):
    process = hoard(lab, dotnet, *POPULATION, **SMALL)
    core = lab.new_path("core")
    catch = Catch(lab, "--on", "SIGCHLD", "--save-core", core, process.pid)
    process.send_signal(signal.SIGCHLD)
    catch.hit()
    saved = Heap(lab, "--core", core)
    assert_population(saved)
    live, dead = (heap.ask("why", "--limit", 3)["holders"] for heap in (Heap(lab, process.pid), saved))
    assert dead == live
    nodes, large, sessions = live
    assert (nodes["type"], nodes["retained_bytes"], nodes["retained_count"]) == ("Shop.Node", 1600000, 50000)
    assert nodes["root"]["where"] == "the static field Shop.Program.list"
    assert large["contents"][0]["type"] == "System.Int64[]" and large["contents"][0]["count"] == 9
    assert [step.get("field") for step in sessions["root"]["path"]] == [None, "_entries"]
    assert sessions["type"] == "System.Collections.Generic.Dictionary<System.Int32, Shop.Session>.Entry[]"
    assert sessions["retained_bytes"] == sessions["bytes"] + 700 * (32 + 1024)


def test_a_type_is_found_by_name_glob_or_method_table(lab):
    heap = Heap(lab, hoard(lab, Dotnet(10), "sessions 30").pid)
    (row,) = heap.ask("stat", "--type", "Shop.Sess*n")["types"]
    for pattern in "Shop.Session", "*.Session", row["method_table"], "0000" + row["method_table"][2:]:
        answer = heap.ask("list", "--type", pattern, "--limit", 4)
        assert [found["type"] for found in answer["objects"]] == ["Shop.Session"] * 4 and answer["total_rows"] == 30
    for pattern in ("System.Collections.Generic.Dictionary<int,Shop.Session>",
                    "System.Collections.Generic.Dictionary`2[[System.Int32, System.Private.CoreLib],"
                    "[Shop.Session, Hoard]]"):
        assert heap.address(pattern)
    assert "Did you mean Shop.Session?" in heap.text("list", "--type", "session")


def test_show_has_every_kind_of_field(lab, dotnet):
    heap = Heap(lab, hoard(lab, dotnet, "order").pid)

    def show(address):
        return {field["name"]: field for field in heap.ask("show", address)["fields"]}
    fields = show(heap.address("Shop.Order"))
    grid, lines, note = (fields[name]["object"]["address"] for name in ("Grid", "Lines", "Note"))
    assert {name: field["value"] for name, field in fields.items()} == {
        "Id": "-5", "Paid": "true", "Grade": "'A'", "Count": "200", "Total": "19.99", "Rate": "0.1", "Colour": "7",
        "Note": '"für Zoë"', "Previous": "null", "Grid": f"{grid} System.Int32[,] of 6",
        "Pair": '{First = null, Second = "two", Key = 3, Weight = 0}',
        "Lines": f"{lines} System.Collections.Generic.List<System.String>"}
    assert [fields[name]["type"] for name in ("Colour", "Previous")] == ["Shop.Colour", "Shop.Order"]
    assert {name: field["value"] for name, field in show(grid).items()} == {
        f"[{row},{column}]": str(3 * row + column + 1) for row in range(2) for column in range(3)}
    assert show(show(lines)["_items"]["object"]["address"])["[0]"]["value"] == '"tea"'
    assert show(note)["Length"]["value"] == "7"
    assert re.search(r"\n +0x\w+ +Total +System.Double +19.99\n", heap.text("show", heap.address("Shop.Order")))
    assert f"inside the System.Int32[,] at {grid}" in heap.failure("show", hex(int(grid, 16) + 8))


def test_exceptions_have_their_messages_inner_exceptions_and_stacks(lab, dotnet):
    process = hoard(lab, dotnet, **SMALL)
    assert "No exception is on the heap" in Heap(lab, process.pid).text("exceptions")
    order(process, "charge 3")
    for heap in Heap(lab, process.pid), Heap(lab, "--core", dump(lab, dotnet, process)):
        answer = heap.ask("exceptions")
        assert {row["type"]: row["count"] for row in answer["types"]} == {"Shop.PaymentDeclined": 3,
                                                                          "System.TimeoutException": 3}
        declined = [found for found in answer["exceptions"] if found["type"] == "Shop.PaymentDeclined"]
        assert sorted(found["message"] for found in declined) == ["order 0", "order 1", "order 2"]
        (inner,) = declined[0]["inner"]
        assert names(declined[0]["frames"])[:2] == ["Shop.Program.Charge", "Shop.Program.Obey"]
        assert declined[0]["frames"][0]["line"] == line_with("Hoard.cs", "// decline")
        assert (inner["message"], inner["frames"][0]["line"]) == ("no answer", line_with("Hoard.cs", "// ask"))
    assert len({found["type"] for found in heap.ask("exceptions", "--limit", 2)["exceptions"]}) == 2
    assert re.search(r"\n0x\w+ Shop.PaymentDeclined: order 0\n    Shop.Program.Charge at", heap.text("exceptions"))


@pytest.mark.parametrize("options", [(), DEBUG], ids=["release", "debug"])
def test_async_shows_the_chains_that_have_no_thread(lab, dotnet, options):
    process = hoard(lab, dotnet, "await 5", options=options)

    def settled():
        chains = listing(lab, process.pid, "--async", "--max-pause", "60s")["awaits"]
        return len(chains) == 1 and chains[0]["count"] == 5 and "line" in chains[0]["frames"][0] and chains[0]
    chain = until(settled, "every request to wait")
    assert chain["awaited"] == "System.Threading.Tasks.Task<System.Int32>" and chain["complete"]
    assert [(frame["function"], frame["line"]) for frame in chain["frames"]] == [
        ("Shop.Program.AskBank<T>", line_with("Hoard.cs", "// bank")),
        ("Shop.Program.Pay", line_with("Hoard.cs", "// pay")),
        ("Shop.Program.Handle", line_with("Hoard.cs", "// handle"))]
    text = run_threads(lab, process.pid, "--async", "--max-pause", "60s").stdout
    assert re.search(r"\n5 pending chains, awaiting .*\n  0x\w+  Shop.Program.AskBank<T> at ", text)


def test_watch_shows_the_type_that_grows(lab):
    heap = Heap(lab, hoard(lab, Dotnet(10), "sessions 100", "grow").pid)

    def rows():
        found = {row["type"]: row for row in heap.ask("stat", "--watch", "400ms", "--type", "Shop.*")["types"]}
        return found["Shop.Growing"]["rises"] == 4 and found
    found = until(rows, "growth in every interval")
    assert list(found)[0] == "Shop.Growing" and found["Shop.Growing"]["count_change"] >= 4
    assert (found["Shop.Session"]["count"], found["Shop.Session"]["bytes_change"]) == (100, 0)
