"""However a .NET application is packed, and wherever it runs, it has its names."""

import re
import shutil

import pytest
from dotnet import in_container
from dotnet_burner import SPIN, await_stacks, own, start
from dotnet_deaths import SMALL_HEAP, TITLES, frame_of, line_of
from harness import children_of, flatten, names, tracer_of, until
from listings import by_name, listing

SORTING = [[SPIN, "Shop.Program.Sort.<lambda>", "Shop.Program.Sort"]]
FORMS = ["apphost", "self-contained", "single-file", "compressed"]


def assert_is_named(lab, fleet, pid):
    await_stacks(fleet, SORTING)
    fleet.await_function("System.Collections.Generic.ArraySortHelper<T>.IntroSort")
    assert fleet.query("hosts")["hosts"][0]["services"] == ["Burner"]
    main = next(thread for thread in listing(lab, pid)["threads"] if thread["tid"] == pid)
    assert main["complete"] and "System.Console.ReadLine" in names(main["frames"])
    return frame_of(main["frames"], "Shop.Program.Main")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_has_named_stacks(lab, fleet, dotnet, form):
    process = start(lab, *dotnet.environment(lab, DOTNET_ROOT=dotnet.root), dotnet.publish(lab, "Burner", form), "sort")
    fleet.attach(process.pid)
    main = assert_is_named(lab, fleet, process.pid)
    assert main["module"] == "Burner.dll" and main["file"].endswith("Burner.cs")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_has_the_same_crashes_and_its_own_dumps(lab, fleet, dotnet, form):
    program, dump = dotnet.publish(lab, "Deaths", form), lab.new_path("dump")
    # A single-file program can write only full dumps.
    dumping = {"DOTNET_DbgEnableMiniDump": 1, "DOTNET_DbgMiniDumpType": 4, "DOTNET_DbgMiniDumpName": dump, **SMALL_HEAP}
    for mode, settings in [("declined", {}), ("overflow", {}), ("fail_fast", dumping)]:
        fleet.watch(*dotnet.environment(lab, DOTNET_ROOT=dotnet.root, **settings), program, mode, hz=19)
    crashes = {crash["title"]: crash for crash in fleet.await_crashes(3)}
    assert set(crashes) == {TITLES[mode] for mode in ("declined", "overflow", "fail_fast")}
    declined = fleet.query("crash", crashes[TITLES["declined"]]["id"])
    assert declined["services"] == ["Deaths"] and declined["latest"]["threads"][0]["complete"]
    assert frame_of(declined["latest"]["exception"]["frames"], "Shop.Bugs.Charge")["line"] == line_of("decline")
    assert dump.stat().st_size > 1 << 20


def test_the_child_of_a_single_file_program_is_not_taken_for_its_dumper(lab, fleet, dotnet):
    process = start(lab, *dotnet.environment(lab), dotnet.publish(lab, "Thrower", "single-file"))
    fleet.attach(process.pid, hz=19)
    process.send_line("spawn 20")
    assert process.read_line() == "done" and len(children_of(process.pid)) == 20 and tracer_of(process.pid)


def test_the_release_is_the_assemblys_own_build_and_not_its_hosts(lab, fleet, dotnet):
    releases = []
    for command in [dotnet.command(lab, "Deaths"), dotnet.command(lab, "Deaths", options=["-debug:embedded"]),
                    [*dotnet.environment(lab, DOTNET_ROOT=dotnet.root), dotnet.publish(lab, "Deaths", "apphost")]]:
        fleet.watch(*command, "declined", hz=19)
        (signature,) = fleet.await_crashes(len(releases) + 1)
        releases.append(fleet.query("crash", signature["id"])["latest"]["release"])
    assert re.fullmatch("[0-9a-f]{12}", releases[0]) and releases[0] == releases[2] != releases[1]


def test_in_a_container_under_another_user(lab, fleet, dotnet):
    (pid,) = children_of(start(lab, *in_container(lab, dotnet, "Burner", "sort")).pid)
    agent = fleet.attach(pid)
    assert assert_is_named(lab, fleet, pid)["file"].endswith("Burner.cs")
    agent.stop()
    fleet.watch(*in_container(lab, dotnet, "Deaths", "awaited"), hz=19)
    (crash,) = until(lambda: [crash for crash in fleet.crashes() if crash["title"] == TITLES["awaited"]], "the crash")
    assert "line" in frame_of(fleet.query("crash", crash["id"])["latest"]["exception"]["frames"], "Shop.Bugs.ShipAsync")


def test_after_a_deploy_has_replaced_its_files_it_has_its_names_and_no_wrong_lines(lab, fleet, dotnet):
    command = dotnet.command(lab, "Burner", "sort")
    process = start(lab, *command)
    assembly, other = command[-2], dotnet.compile("Deaths")
    for suffix in ".dll", ".pdb":
        assembly.with_suffix(suffix).unlink()
        shutil.copy(other.with_suffix(suffix), assembly.with_suffix(suffix))
    fleet.attach(process.pid)
    assert "line" not in assert_is_named(lab, fleet, process.pid)


def test_an_unknown_version_has_whole_stacks_and_says_why_names_are_missing(lab, fleet, dotnet):
    program = dotnet.publish(lab, "Burner", "self-contained")
    library = program.with_name("libcoreclr.so")
    library.write_bytes(re.sub(rb"(@\(#\)Version )\d", rb"\g<1>7", library.read_bytes()))
    process = start(lab, *dotnet.environment(lab), program, "split")
    fleet.attach(process.pid)
    fleet.await_samples(300)
    hottest = fleet.stacks()[0]
    assert hottest["complete"] and flatten(hottest["frames"])[0]["module"] == "[jitted code]"
    assert not any(own(stack["frames"]) for stack in fleet.stacks())
    why = "this version of .NET is unknown"
    until(lambda: why in fleet.text("hosts"), "the note")
    snapshot = listing(lab, process.pid)
    assert "System.Console.ReadLine" in names(by_name(snapshot)["Burner"]["frames"]) and why in str(snapshot["notes"])
