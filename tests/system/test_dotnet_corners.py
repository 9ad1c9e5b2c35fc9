"""Variables and awaits of .NET that a debugger easily gets wrong."""

import re

from dotnet import line_with
from dotnet_burner import start
from dotnet_heaps import DEBUG, Heap
from harness import await_rest
from listings import listing


def start_corners(lab, dotnet, options, **settings):
    process = start(lab, *dotnet.command(lab, "Corners", options=options, **settings))
    await_rest(process.pid)
    return process.pid


def root_of(lab, pid, name):
    heap = Heap(lab, pid)
    (root,) = heap.ask("root", heap.address(f"Shop.{name}"))["roots"]
    return root


def test_long_names_are_cut_with_a_mark_and_lose_no_variable(lab, dotnet):
    pid = start_corners(lab, dotnet, DEBUG)
    frames = {frame.get("function"): frame for thread in listing(lab, pid, "--locals", "--max-pause", "60s")["threads"]
              for frame in thread["frames"]}
    first, second, wordy, lists = frames["Shop.Program.Names"]["variables"]
    assert re.fullmatch(r"anArgument\w+…", first["name"]) and (first["value"], second["value"]) == ("1", "2")
    assert re.fullmatch(r"{AField\w+… = 0x\w+ Shop.ByLongName, Last = 3}", wordy["value"])
    assert re.fullmatch(r"System.Collections.Generic.List<.*[^>]…", lists["type"])
    assert root_of(lab, pid, "ByLongName")["variable"].startswith("wordy")
    (this,) = frames["Shop.Counter.Rest"]["variables"]
    assert re.fullmatch(r"0x\w+ \(raw\)", this["value"])


def test_an_element_of_an_inline_array_is_no_temporary(lab, dotnet):
    root = root_of(lab, start_corners(lab, dotnet, DEBUG), "ByElement")
    assert root["frame"]["function"] == "Shop.Program.Elements" and not root["temporary"]


def test_a_temporary_of_a_release_build_may_be_a_variable_of_the_source(lab, dotnet):
    root = root_of(lab, start_corners(lab, dotnet, ()), "ByDissolved")
    assert root["temporary"] and not root["optimised"] and "variables that the source has" in root["explanation"]


def test_what_an_optimised_variable_holds_is_no_temporary(lab, dotnet):
    root = root_of(lab, start_corners(lab, dotnet, (), DOTNET_TieredCompilation=0), "ByPromoted")
    assert (root["frame"]["function"], root["optimised"], root["temporary"]) == ("Shop.Program.Promote", True, False)


def test_chains_go_through_iterators_and_late_awaits_have_lines(lab, dotnet):
    for options in DEBUG, ():
        chains = listing(lab, start_corners(lab, dotnet, options), "--async", "--max-pause", "60s")["awaits"]
        assert sorted([(frame["function"], frame.get("line")) for frame in chain["frames"]] for chain in chains) == [
            [("Shop.Program.AwaitOften", line_with("Corners.cs", "// late"))],
            [("Shop.Program.Produce", line_with("Corners.cs", "// produce")),
             ("Shop.Program.Consume", line_with("Corners.cs", "// consume"))]]
