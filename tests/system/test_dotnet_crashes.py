"""A process of .NET that dies is reported once, by the method and the exception that a developer looks for."""

import re
import shlex
import signal
import urllib.request
from collections import Counter

import pytest
from dotnet import Dotnet
from dotnet_deaths import (CYCLE, SMALL_HEAP, TITLES, assert_declined, assert_reaches_the_pools_root,
                           beneath, frame_of, line_of, longest_run, own)
from faulting import preloading
from harness import depth, flatten, names, open_lab, require, until


def die(fleet, commands, *options):
    """Runs the commands one after another under one agent, sends all that it saw, and returns their statuses."""
    script = "".join(f"{shlex.join(map(str, command))} >/dev/null; echo $?;" for command in commands)
    state = fleet.lab.new_path("state")
    agent = fleet.agent("--service", "shop", *options, "--", "sh", "-c", script, state=state, hz=19)
    statuses = [int(agent.read_line()) for _ in commands]
    assert agent.finish() == 0 and fleet.drain(state).returncode == 0
    return statuses


def counts(fleet):
    return Counter({crash["title"]: crash["count"] for crash in fleet.crashes()})


class Morgue:
    """One death of each mode, in a release of that name."""

    def __init__(self, lab, dotnet):
        self.fleet = lab.aggregator()
        self.command = dotnet.command(lab, "Deaths", **SMALL_HEAP)
        self.statuses = {mode: die(self.fleet, [[*self.command, mode]], "--release", mode)[0] for mode in TITLES}

    def arguments(self, mode):
        (signature,) = self.fleet.crashes("--release", mode)
        return "crash", signature["id"], "--release", mode

    def signature(self, mode):
        return self.fleet.query(*self.arguments(mode))

    def text(self, mode):
        return self.fleet.text(*self.arguments(mode))

    def __getitem__(self, mode):
        return self.signature(mode)["latest"]


@pytest.fixture(scope="module", params=[8, 10], ids="net{}".format)
def morgue(request):
    with open_lab() as lab:
        yield Morgue(lab, Dotnet(request.param))


@pytest.mark.parametrize("mode", TITLES)
def test_a_death_is_named_by_the_programs_method_and_has_every_thread(morgue, mode):
    signature = morgue.signature(mode)
    assert (signature["title"], signature["count"]) == (TITLES[mode], 1)
    assert signature["kind"] == TITLES[mode].split()[0]
    assert morgue.statuses[mode] == 128 - morgue.fleet.lab.run(*morgue.command, mode).returncode
    offender, *others = signature["latest"]["threads"]
    assert offender["crashed"] and offender["complete"] and not any(thread.get("crashed") for thread in others)
    (bystander,) = [thread for thread in others if thread["name"] == "bystander"]
    assert bystander["complete"] and own(bystander["frames"]) == ["Shop.Program.Idle"]


def test_different_bugs_stay_apart_and_one_bug_is_one_however_it_surfaces(morgue):
    assert counts(morgue.fleet) == Counter(TITLES.values()) and len(morgue.fleet.crashes()) == len(set(TITLES.values()))


def test_an_exception_has_its_message_its_trace_and_its_inner_exceptions(morgue):
    crash = morgue["declined"]
    assert_declined(crash)
    assert crash["exception"]["message"] == f"card {crash['pid']} für Zoë"
    assert own(crash["threads"][0]["frames"])[0] == "Shop.Bugs.Charge"


def test_an_exception_reads_as_in_dotnet_without_the_runtimes_way_to_die(morgue):
    text = morgue.text("declined")
    assert re.search(rf"""
Exception Shop.PaymentDeclined: card \d+ für Zoë
    Shop.Bugs.Charge at \S*Deaths.cs:{line_of("decline")}  \(Deaths.dll\)
(    .*\n)+
Inner exception 1, System.TimeoutException: no answer
    Shop.Bugs.AskBank at \S*Deaths.cs:{line_of("ask")}  \(Deaths.dll\)
(    .*\n)+
Inner exception 2, System.FormatException: never thrown
    No trace is known.

Thread \d+ .* \(crashed\)
""", text), text
    assert re.search(r"\[\d+ frames of the runtime]  \(libcoreclr.so\)", text)
    assert not re.search(r"libcoreclr.so\+0x.*\n.*libcoreclr.so\+0x", text.partition("\nHot ")[0])
    assert ": 0 samples" not in text


def test_after_an_await_only_the_exception_knows_the_guilty_method(morgue):
    for mode, method in [("awaited", "Shop.Bugs.ShipAsync"), ("async_void", "Shop.Bugs.Notify")]:
        crash = morgue[mode]
        assert own(crash["exception"]["frames"])[0] == method and method not in names(crash["threads"][0]["frames"])
    assert_reaches_the_pools_root(morgue["async_void"]["threads"][0])


@pytest.mark.parametrize("mode, wrapper", [("waited", "System.AggregateException"),
                                           ("initializer", "System.TypeInitializationException"),
                                           ("reflected", "System.Reflection.TargetInvocationException")])
def test_a_wrapper_is_shown_and_not_blamed(morgue, mode, wrapper):
    signature = morgue.signature(mode)
    exception = signature["latest"]["exception"]
    assert exception["type"] == wrapper and exception["inner"][0]["type"] in signature["title"]
    assert f"{wrapper} is skipped as a wrapper of its inner exception." in signature["explanation"]


def test_fail_fast_has_its_message(morgue):
    assert morgue["fail_fast"]["message"] == "the ledger is torn"


def test_a_fault_has_its_address_and_the_frames_on_both_sides_of_a_native_call(morgue):
    assert morgue["wild"]["fault_address"] == "0x7fff0000beef" and morgue["native_fault"]["fault_address"] == "0x0"
    for mode, function, method in [("native_fault", "native_write", "Shop.Bugs.Poke"),
                                   ("native_abort", "native_abort", "Shop.Bugs.Quit"),
                                   ("native_overflow", "native_recurse", "Shop.Bugs.Dive")]:
        frames = morgue[mode]["threads"][0]["frames"]
        assert names(frames).index(function) < names(frames).index(method) < names(frames).index("Shop.Program.Main")
        assert [frame_of(frames, name)["runtime"] for name in (function, method)] == ["native", "dotnet"]


@pytest.mark.parametrize("mode, entry", [("overflow", "Shop.Program.Main"),
                                         ("pool_overflow", "Shop.Program.Run.<lambda>")])
def test_an_overflow_has_its_cycle_its_count_and_its_way_in(morgue, mode, entry):
    frames = morgue[mode]["threads"][0]["frames"]
    run = longest_run(frames)
    assert sorted(names(run["frames"])) == sorted(CYCLE) and run["repeat"] > 10000
    assert own(beneath(frames, run))[-1] == entry and len(flatten(frames)) < 100
    assert f"last 3 frames repeated {run['repeat']:,} times" in morgue.text(mode)


def test_an_overflow_in_the_pool_reaches_its_native_root(morgue):
    assert_reaches_the_pools_root(morgue["pool_overflow"]["threads"][0])


@pytest.mark.parametrize("debug", ["-debug:portable", "-debug:embedded", "-debug-"])
def test_lines_come_from_a_pdb_beside_the_assembly_or_in_it(lab, fleet, dotnet, debug):
    command = dotnet.command(lab, "Deaths", options=[debug] * (debug != "-debug:portable"))
    die(fleet, [[*command, "declined"], [*command, "null"]])
    latest = {crash["title"]: fleet.query("crash", crash["id"])["latest"] for crash in fleet.crashes()}
    declined, null = latest[TITLES["declined"]], latest[TITLES["null"]]
    for frames, method, comment in [(declined["threads"][0]["frames"], "Charge", "decline"),
                                    (declined["threads"][0]["frames"], "Pay", "pay"),
                                    (declined["exception"]["frames"], "Charge", "decline"),
                                    (declined["exception"]["inner"][0]["frames"], "Charge", "call the bank"),
                                    (null["threads"][0]["frames"], "PriceOf", "price"),
                                    (null["exception"]["frames"], "PriceOf", "price")]:
        frame = frame_of(frames, f"Shop.Bugs.{method}")
        place = (frame.get("file", "").rpartition("/")[2], frame.get("line"))
        assert place == (("", None) if debug == "-debug-" else ("Deaths.cs", line_of(comment)))


def test_a_caught_fault_is_no_crash_and_leaves_no_mark_on_a_later_one(lab, fleet, dotnet):
    command = dotnet.command(lab, "Deaths")
    assert die(fleet, [[*command, "survive"]]) == [0] and fleet.crashes() == []
    die(fleet, [[*command, "survive_and_fail"]])
    assert counts(fleet) == {TITLES["fail_fast"]: 1} and "fault_address" not in fleet.only_crash()["latest"]


def test_createdump_still_writes_its_dump(lab, fleet, dotnet):
    modes = ["declined", "overflow", "native_fault"]
    dumps = {mode: lab.new_path("dump") for mode in modes}
    # createdump takes minutes over an overflowed stack of the usual size.
    die(fleet, [["prlimit", f"--stack={256 << 10}",
                 *dotnet.command(lab, "Deaths", mode, DOTNET_DbgEnableMiniDump=1, DOTNET_DbgMiniDumpType=1,
                                 DOTNET_DbgMiniDumpName=dump)] for mode, dump in dumps.items()])
    assert counts(fleet) == {TITLES[mode]: 1 for mode in modes}
    for dump in dumps.values():
        assert dump.stat().st_size > 1 << 20 and dump.read_bytes().startswith(b"\x7fELF")


def test_a_tracer_that_loses_the_cpu_as_it_returns_after_createdump_still_sees_the_death(lab, fleet):
    command = Dotnet(8).command(lab, "Deaths", "fail_fast", DOTNET_DbgEnableMiniDump=1, DOTNET_DbgMiniDumpType=1,
                                DOTNET_DbgMiniDumpName=lab.new_path("dump"))
    lab.env |= preloading("late-seize")
    die(fleet, [command])
    assert counts(fleet) == {TITLES["fail_fast"]: 1}


def test_the_first_process_of_a_namespace_dies_of_another_signal_and_the_same_bug(lab, fleet, dotnet):
    require(lab.run("unshare", "--pid", "--fork", "--mount-proc", "true").returncode == 0, "needs PID namespaces")
    modes = ["declined", "null", "fail_fast", "overflow"]
    command = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", *dotnet.command(lab, "Deaths")]
    # unshare passes a child's death on by dying of the same signal.
    die(fleet, [[*command, mode] for mode in modes])
    crashes = [fleet.query("crash", crash["id"]) for crash in fleet.crashes()]
    crashes = {crash["title"]: crash for crash in crashes if crash["latest"]["program"] != "unshare"}
    assert {title: crash["count"] for title, crash in crashes.items()} == {TITLES[mode]: 1 for mode in modes}
    assert crashes[TITLES["declined"]]["latest"]["exception"]["message"] == "card 1 für Zoë"


def test_one_bug_has_one_signature_on_8_and_10_in_any_tier(lab, fleet):
    modes = ["declined", "awaited", "null", "inlined", "missing_key", "guarded", "fail_fast", "native_fault",
             "overflow"]
    ways = [([], {}), (["warm"], {}), ([], {"DOTNET_TieredCompilation": 0}),
            ([], {"DOTNET_EnableWriteXorExecute": 0, "DOTNET_ReadyToRun": 0})]
    for version in 8, 10:
        for words, settings in ways:
            command = Dotnet(version).command(lab, "Deaths", **settings)
            die(fleet, [[*command, mode, *words] for mode in modes])
    assert sorted((crash["title"], crash["count"]) for crash in fleet.crashes()) == sorted(
        (TITLES[mode], 2 * len(ways)) for mode in modes)


def test_a_storm_keeps_apart_the_bugs_that_only_their_exceptions_tell_apart(lab, fleet, dotnet):
    command = dotnet.command(lab, "Deaths")
    die(fleet, [[*command, mode] for mode in ["async_void"] * 12 + ["async_void_too"]])
    assert counts(fleet) == {TITLES["async_void"]: 12, TITLES["async_void_too"]: 1}


def test_a_request_that_overflows_a_loaded_site_is_one_alert_that_explains_it(lab, dotnet):
    webhook = lab.webhook()
    # A sample on the way down may or may not be sent before the crash, as a warning.
    fleet = lab.aggregator("--webhook", webhook.url, "--stack-alert-percent", 100)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for deaths, host in enumerate(["web-1", "web-2"], 1):
        site = lab.start(*dotnet.command(lab, "Rules"))
        url = f"{site.read_line()}/rule?branches="
        fleet.attach(site.pid, "--host-name", host, hz=97)
        load = lab.start("wrk", "-t1", "-c8", "-d300", f"{url}200")
        fleet.await_function("Rules.Compiler.CompileIf", "--host", host)
        assert int(opener.open(f"{url}2000").read()) > 2000
        long_rules = lab.start("wrk", "-t1", "-c3", "-d300", f"{url}1000000")
        assert site.finish() == -signal.SIGABRT
        load.stop()
        long_rules.stop()
        fleet.await_crashes(deaths)

    cycle = [f"Rules.Compiler.Compile{name}" for name in ["Block", "Statement", "If", "Else"]]
    until(lambda: webhook.calls, "the alert")
    (alert,) = webhook.calls
    assert (alert["type"], alert["data"]["title"]) == ("crash.new", f"stack-overflow in {', '.join(cycle)}")
    assert len(fleet.query("alerts")["alerts"]) == 1
    crash = fleet.query("crash", alert["data"]["id"])
    assert (crash["count"], crash["hosts"], crash["services"]) == (2, 2, ["Rules"])

    offender, *others = crash["latest"]["threads"]
    run = longest_run(offender["frames"])
    assert offender["crashed"] and sorted(names(run["frames"])) == sorted(cycle)
    assert run["repeat"] > 2000 and depth(offender["frames"]) > 4 * run["repeat"]
    request = names(beneath(offender["frames"], run))
    assert "Rules.Site.ServeRule" in request
    assert any("Kestrel" in name for name in request[request.index("Rules.Site.ServeRule"):])
    assert_reaches_the_pools_root(offender)
    assert any("Rules.Site.Main" in names(thread["frames"]) for thread in others)
    assert any("SocketAsyncEngine" in name for thread in others for name in names(thread["frames"]))

    text = fleet.text("crash", crash["id"])
    first, *rest = re.split(r"\nThreads? \d+", text)[1:]
    assert "(crashed)" in first and f"last 4 frames repeated {run['repeat']:,} times" in first
    assert "Rules.Site.ServeRule" in first and len(first.splitlines()) < 100 and len(rest) > 2
