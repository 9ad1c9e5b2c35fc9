"""`threads`, `sample` and `catch` on .NET."""

import json
import os
import signal
import urllib.error
import urllib.request

import pytest
from catching import Catch
from dotnet import line_with
from dotnet_burner import SPIN, burn, own
from dotnet_deaths import CYCLE, frame_of, longest_run
from harness import BIN, flatten, names, tracer_of, until
from listings import by_name, listing

INTEROP = ["native_burn", "Shop.Work.CalledBack", "native_call_back", "Shop.Work.Interop"]


def is_reading(thread):
    return "SystemNative_Read" in names(thread["frames"])


def assert_main_waits(thread):
    assert thread["complete"] and "System.Console.ReadLine" in names(thread["frames"])
    frame = frame_of(thread["frames"], "Shop.Program.Main")
    assert frame["file"].endswith("/Burner.cs") and frame["line"] == line_with("Burner.cs", "Console.ReadLine()")


def await_listing(lab, pid):
    def look():
        threads = by_name(listing(lab, pid))
        # A thread takes its name only once it runs.
        is_there = "interop" in threads and own(threads["interop"]["frames"])[:4] == INTEROP
        return is_there and is_reading(threads["dotnet"]) and threads
    return until(look, "a snapshot in native code")


def test_threads_has_mixed_stacks_with_lines(lab, dotnet):
    process = burn(lab, dotnet, "interop", DOTNET_EnableDiagnostics=0)
    threads = await_listing(lab, process.pid)
    assert all(thread["complete"] for thread in threads.values())
    assert_main_waits(threads["dotnet"])
    frame = frame_of(threads["interop"]["frames"], "Shop.Work.CalledBack")
    assert frame["line"] == line_with("Burner.cs", "        native_burn(rounds);") and int(frame["offset"], 16) > 0
    assert not tracer_of(process.pid)


def test_threads_reads_a_core(lab, dotnet):
    process = burn(lab, dotnet, DOTNET_GCHeapHardLimit=hex(64 << 20))
    until(lambda: is_reading(by_name(listing(lab, process.pid))["dotnet"]), "it to wait")
    core = lab.new_path("core")
    createdump = dotnet.newest("shared/Microsoft.NETCore.App") / "createdump"
    result = lab.run(createdump, "--withheap", "-f", core, process.pid)
    assert core.exists(), result
    snapshot = listing(lab, "--core", core)
    (main,) = [thread for thread in snapshot["threads"] if thread["tid"] == process.pid]
    assert "no names" not in str(snapshot["notes"])
    assert_main_waits(main)


def test_sample_ranks_mixed_stacks(lab, dotnet):
    process = burn(lab, dotnet, "interop", "dynamic")
    await_listing(lab, process.pid)
    until(lambda: "PriceRule" in str(listing(lab, process.pid)), "the dynamic method to run")
    result = lab.run(BIN / "fleetstack", "sample", process.pid, "-s", 40, "-i", 20, "--json")
    assert (result.returncode, result.stderr) == (0, "")
    found = [own(stack["frames"]) for stack in json.loads(result.stdout)["stacks"]]
    assert any(stack[:4] == INTEROP for stack in found)
    assert any(stack[:3] == [SPIN, "Shop.Program.Left", "PriceRule"] for stack in found)


def get(url):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.mark.parametrize("diagnostics", [0, 1])
def test_catch_stops_at_one_type_and_lets_others_pass(lab, dotnet, diagnostics):
    site = lab.start(*dotnet.command(lab, "Site", DOTNET_EnableDiagnostics=diagnostics))
    url = site.read_line()
    catch = Catch(lab, "--on", "Shop.PaymentDeclined", site.pid)
    assert [get(f"{url}/charge?card={card}") for card in ("text", 5, "more")] == [500, 200, 500]
    assert catch.process.poll() is None and get(f"{url}/charge?card=0") == 500
    hit = catch.hit()
    assert (hit["exception"]["type"], hit["exception"]["message"]) == ("Shop.PaymentDeclined", "card 0 is void")
    assert hit["exception"]["inner"][0]["type"] == "System.DivideByZeroException"
    thrower, *others = hit["threads"]
    assert thrower["crashed"] and thrower["complete"] and own(thrower["frames"])[0] == "Shop.Site.Charge"
    assert frame_of(thrower["frames"], "Shop.Site.Charge")["line"] == line_with("Site.cs", "// decline")
    assert any("Kestrel" in name for name in names(thrower["frames"]))
    assert any("Shop.Site.Main" in names(thread["frames"]) for thread in others)
    assert get(f"{url}/charge?card=5") == 200 and not tracer_of(site.pid)


def test_catch_sees_a_commands_first_throws_and_those_of_the_hardware(lab, dotnet):
    hit = Catch(lab, "--on", "System.NullRef*", "--", *dotnet.command(lab, "Deaths", "null")).hit()
    assert hit["exception"]["type"] == "System.NullReferenceException"
    assert own(hit["threads"][0]["frames"])[0] == "Shop.Bugs.PriceOf"


@pytest.mark.parametrize("word, mode", [("stack-overflow", "overflow"), ("0xe053534f", "pool_overflow"),
                                        ("0xC00000FD", "overflow")])
def test_catch_stops_at_an_overflow(lab, dotnet, word, mode):
    hit = Catch(lab, "--on", word, "--", *dotnet.command(lab, "Deaths", mode)).hit()
    offender = hit["threads"][0]
    assert hit["kind"] == "stack-overflow" and offender["complete"]
    assert set(names(longest_run(offender["frames"])["frames"])) == CYCLE
    assert "libc.so.6" != flatten(offender["frames"])[0]["module"]


def test_catch_takes_no_caught_fault_for_an_overflow(lab, dotnet):
    result = lab.run(BIN / "fleetstack", "catch", "--on", "stack-overflow", "--",
                     *dotnet.command(lab, "Deaths", "survive"))
    assert result.returncode == 1 and "exited with status 0" in result.stderr


def test_catch_reads_the_type_of_every_throw_in_a_storm(lab, dotnet):
    result = lab.run(BIN / "fleetstack", "catch", "--on", "Shop.Never", "--",
                     *dotnet.command(lab, "Thrower", "storm 20000", "exit 0"))
    assert result.returncode == 1 and "exited with status 0" in result.stderr
    assert "could not be read" not in result.stderr


def test_a_catch_that_is_killed_in_a_storm_harms_nothing(lab, dotnet):
    process = burn(lab, dotnet, "storm", "storm")
    catch = Catch(lab, "--on", "Shop.Never", process.pid)
    os.kill(tracer_of(process.pid), signal.SIGKILL)
    catch.process.kill()
    until(lambda: not tracer_of(process.pid), "the tracer to go")
    process.send_line()
    assert process.finish() == 0
