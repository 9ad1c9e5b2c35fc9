"""Each way in which .NET keeps an object alive is found and named, and so is each variable."""

import pytest
from dotnet import Dotnet, line_with
from dotnet_heaps import DEBUG, SERVER, SMALL, Heap, dump, hoard, order
from harness import open_lab, until
from listings import by_name, listing

# The class that is held; the kind of its root, the start of its description, and the fields that lead to it.
ROOTS = {
    "ByStatic": ("static", "the static field Shop.Program.single", []),
    "ByStructStatic": ("static", "the static field Shop.Program.pair", ["Second"]),
    "ByThreadStatic": ("thread-static", "the thread-static field Shop.Program.own on thread", []),
    "ByStrongHandle": ("handle", "a strong handle", []),
    "ByDependentHandle": ("static", "the static field Shop.Program.key", ["(a dependent handle)"]),
    "ByStructArray": ("static", "the static field Shop.Program.pairs", ["[7].Second"]),
    "ByGrid": ("static", "the static field Shop.Program.grid", ["[element 5]"]),
    "ByFinalizer": ("finalizer", "the finalizer queue", []),
    "ByLocal": ("stack", "the variable local (rbp-0x", []),
    "ByArgument": ("stack", "the argument given (rbp-0x", []),
    "ByStructLocal": ("stack", "the variable both.Second (rbp-0x", []),
    "ByRefLocal": ("stack", "the variable inside (rbp-0x", []),
    "ByFilter": ("stack", "the variable held (rbp-0x", []),
}


@pytest.fixture(scope="module", params=["net8-live", "net10-live", "net8-core", "net10-core"])
def heap(request):
    version, form = request.param.split("-")
    with open_lab() as lab:
        dotnet = Dotnet(int(version.removeprefix("net")))
        process = hoard(lab, dotnet, "roots", "tail", "nodes 1000", options=DEBUG, **SMALL)
        until(lambda: all(thread["state"] == "sleeping" for thread in listing(lab, process.pid)["threads"]), "rest")
        yield Heap(lab, *([process.pid] if form == "live" else ["--core", dump(lab, dotnet, process)]))


def root_of(heap, name):
    (root,) = heap.ask("root", heap.address(f"Shop.{name}"))["roots"]
    assert root["path"][-1]["type"] == f"Shop.{name}"
    return root


def test_each_kind_of_root_is_named(heap):
    addresses = {found["type"]: found["address"] for found in heap.ask("list", "--type", "Shop.By*")["objects"]}
    for name, (kind, where, fields) in ROOTS.items():
        (root,) = heap.ask("root", addresses[f"Shop.{name}"])["roots"]
        assert (root["kind"], root["where"][:len(where)], [step["field"] for step in root["path"][1:]]) == (
            kind, where, fields), name
        assert not root["temporary"] and not root["conservative"]
    frame = root_of(heap, "ByLocal")["frame"]
    assert (frame["function"], frame["line"]) == ("Shop.Program.Hold", line_with("Hoard.cs", "// hold"))


def test_what_has_no_name_of_its_own_is_explained(heap):
    assert "generic type" in root_of(heap, "ByGenericStatic")["explanation"]
    assert "Plugin.Widget" in [step["type"] for step in root_of(heap, "ByLoader")["path"]]
    deep = root_of(heap, "ByDeepStack")
    assert deep["conservative"] and deep["frame"]["function"].startswith("Shop.Program.")


def test_without_a_root_it_says_what_it_could_not_read(heap):
    address = heap.address("Shop.ByWeakHandle")
    answer = heap.ask("root", address)
    assert answer["roots"] == [] and "leaked" not in answer and answer["unread_roots"]
    assert "No root found" in heap.text("root", address)
    assert [found["type"] for found in heap.ask("list", "--unrooted", "--type", "Shop.By*")["objects"]] == [
        "Shop.ByWeakHandle"]
    assert not [found for found in heap.ask("list", "--unrooted")["objects"] if found["area"] == "frozen"]


def test_all_gives_each_root_once_and_the_nearest_first(heap):
    roots = heap.ask("root", heap.address("Shop.ByTwo"), "--all")["roots"]
    assert [(root["where"], [step.get("field") for step in root["path"]]) for root in roots] == [
        ("the static field Shop.Program.first", [None]),
        ("the static field Shop.Program.second", [None, "_items", "[0]"])]


def test_a_long_path_keeps_its_ends_and_counts_the_rest(heap):
    assert [step.get("skipped", 0) for step in root_of(heap, "Tail")["path"]] == [0, 0, 996, 0, 0]


def test_locals_have_their_names_and_values(heap):
    snapshot = listing(heap.lab, *heap.target, "--locals", "--objects", "--max-pause", "60s")
    ((thread, frame),) = [(thread, frame) for thread in snapshot["threads"] for frame in thread["frames"]
                          if frame.get("function") == "Shop.Program.Hold"]
    given, local, inner, held = (heap.address(f"Shop.By{name}")
                                 for name in ("Argument", "Local", "StructLocal", "RefLocal"))
    assert [(variable["name"], variable["argument"], variable["value"]) for variable in frame["variables"]] == [
        ("given", True, f"{given} Shop.ByArgument"), ("times", True, "3"), ("word", True, '"three"'),
        ("local", False, f"{local} Shop.ByLocal"),
        ("both", False, f"{{Key = 42, First = null, Weight = 1.5, Second = {inner} Shop.ByStructLocal}}"),
        ("inside", False, f"{int(held, 16) + 8:#x} (raw)"), ("colour", False, "7")]
    assert {given, local, inner} <= {found["address"] for found in thread["objects"]}


def test_optimised_code_holds_objects_in_registers(lab, dotnet):
    process = hoard(lab, dotnet, "roots", "spin", DOTNET_TieredCompilation=0)
    heap = Heap(lab, process.pid)
    root = root_of(heap, "BySpinner")
    assert (root["kind"], root["frame"]["function"], root["optimised"]) == ("register", "Shop.Program.Spin", True)
    assert root["tid"] == by_name(listing(lab, process.pid))["spinner"]["tid"]
    for name in "ByLocal", "ByArgument", "ByStructLocal":
        assert root_of(heap, name)["frame"]["function"] == "Shop.Program.Hold"


def test_the_server_collector_keeps_the_handles_of_heaps_that_it_has_retired(lab, dotnet):
    process = hoard(lab, dotnet, "roots", **SERVER)
    order(process, "handles 200", "collect")
    heap = Heap(lab, process.pid)
    assert heap.ask("list", "--unrooted", "--type", "Shop.Session", "--type", "Shop.ByGenericStatic")["objects"] == []
    holder = heap.ask("why")["holders"][0]
    assert (holder["type"], holder["count"], holder["root"]["kind"]) == ("Shop.Session", 200, "handle")
