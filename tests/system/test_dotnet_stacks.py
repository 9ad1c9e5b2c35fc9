"""Hot stacks of .NET: every kind of code that the runtime has, in its true order."""

import re

import pytest
from dotnet_burner import SPIN, await_stacks, burn, own, share
from harness import cpu_seconds, flatten, names, until

# For each kind of Burner.cs, its own frames in the stacks that matter, from the innermost on.
STACKS = {
    "split": [[SPIN, f"Shop.Work.{part}", "Shop.Work.Split"] for part in ("Half", "Third", "Fifth")],
    "interop": [["native_burn", "Shop.Work.CalledBack", "native_call_back", "Shop.Work.Interop"]],
    "scratch": [[SPIN, "Shop.Work.Scratch"]],
    "recover": [[SPIN, "Shop.Work.Recover", "Shop.Work.Refuse", "Shop.Work.Recover"]],
    "endless": [[SPIN, "Shop.Work.Endless"]],
    "generics": [[SPIN, "Shop.Shelf<T>.Weigh<U>"]],
    "async": [[SPIN, "Shop.Program.PayAsync"]],
    "sort": [[SPIN, "Shop.Program.Sort.<lambda>", "Shop.Program.Sort"]],
    "dynamic": [[SPIN, "Shop.Program.Left", "PriceRule"]],
    "emitted": [[SPIN, "Shop.Program.Left", "Proxies.CartProxy.Forward"]],
    "plugged": [[SPIN, "Shop.Program.Left", "Shop.Program.PlugLeft", "Shop.Program.Repeat", "Shop.Program.Plug"]],
}
WAYS = {"tiered": {}, "optimised": {"DOTNET_TieredCompilation": 0},
        "without_wx": {"DOTNET_EnableWriteXorExecute": 0, "DOTNET_EnableDiagnostics": 0}}


@pytest.mark.parametrize("way", WAYS)
def test_every_kind_of_code_that_ran_before_the_agent_is_named_in_order(lab, fleet, dotnet, way):
    fleet.attach(burn(lab, dotnet, *STACKS, **WAYS[way]).pid)
    await_stacks(fleet, [frames for kind in STACKS.values() for frames in kind])
    frames = [frame for stack in fleet.stacks() for frame in flatten(stack["frames"])]
    assert {(frame["module"], frame["runtime"]) for frame in frames} >= {
        ("Burner.dll", "dotnet"), ("System.Private.CoreLib.dll", "dotnet"), ("libinterop.so", "native"),
        ("libcoreclr.so", "native")}
    assert not [frame for frame in frames if re.search(r"b__|d__|DisplayClass|`", frame["function"])]
    assert fleet.query("hosts")["hosts"][0]["services"] == ["Burner"]


def test_precompiled_frames_stand_between_jitted_ones(lab, fleet, dotnet):
    # Without call counts nothing leaves its first tier.
    fleet.attach(burn(lab, dotnet, "sort", DOTNET_TC_CallCountingDelayMs="FFFFFFF").pid)
    await_stacks(fleet, STACKS["sort"])
    for stack in fleet.stacks():
        found = names(stack["frames"])
        if found[0] == SPIN:
            between = found[2:found.index("Shop.Program.Sort")]
            assert "System.Collections.Generic.ArraySortHelper<T>.IntroSort" in between
            sorter = r"System.(Collections.Generic.ArraySortHelper<T>.|Array.Sort<T>$)"
            assert all(re.match(sorter, name) for name in between)


def test_no_caller_is_dropped_in_prologs_epilogs_and_stubs(lab, fleet, dotnet):
    fleet.attach(burn(lab, dotnet, "calls", DOTNET_TieredCompilation=0).pid, hz=4999)
    fleet.await_samples(5000)
    fleet.await_function("[stub]")
    chain = ["Shop.Step<T>.Leaf", "Shop.Step<T>.Take", "Shop.Work.Calls"]
    everything = fleet.stacks()
    stacks = [stack for stack in everything if set(chain) & set(names(stack["frames"]))]
    assert {names(stack["frames"])[0] for stack in stacks} >= {*chain, "[stub]"}
    for stack in stacks:
        found = [name for name in own(stack["frames"]) if name in chain]
        assert stack["complete"] and found == chain[-len(found):] and "Shop.Program.Repeat" in own(stack["frames"])
    assert share(everything, lambda stack: stack in stacks) > 50


def test_the_tiers_of_a_method_merge(lab, fleet, dotnet):
    agent = fleet.agent("--", *dotnet.command(lab, "Burner", "split"))
    assert agent.read_line() == "ready"
    until(lambda: fleet.functions().get(SPIN, {}).get("self_samples", 0) >= 1500, "enough samples")
    rows = fleet.query("top", "--limit", "0")["functions"]
    assert [row["function"] for row in rows if "Spin" in row["function"]] == [SPIN] == [rows[0]["function"]]


@pytest.mark.parametrize("kind, method", [("dynamic-churn", "Rule"), ("plugged-churn", "Shop.Program.Plug")])
def test_code_that_takes_the_place_of_other_code_never_lends_it_its_name(lab, fleet, dotnet, kind, method):
    # Only the right side calls native code.
    fleet.attach(burn(lab, dotnet, kind).pid)

    def sides():
        found = set()
        for stack in fleet.stacks():
            frames = own(stack["frames"])
            for side in {match[1] for name in frames if (match := re.match(rf"{method}(Left|Right)", name))}:
                if frames[0] in (SPIN, "native_burn"):
                    assert frames[0] == ("native_burn" if side == "Right" else SPIN), frames
                    found.add(side)
        return found
    fleet.await_samples(3000)
    until(lambda: sides() == {"Left", "Right"}, "code that lasted to be named")
    assert any(frame["module"] in ("[dynamic method]", "[unloadable method]")
               for stack in fleet.stacks() for frame in flatten(stack["frames"]))


def test_the_last_samples_of_a_process_are_named_after_its_end(lab, fleet, dotnet):
    agent = fleet.agent("--crashes", "off", "--", *dotnet.command(lab, "Burner", "split"))
    assert agent.read_line() == "ready"
    fleet.await_function(SPIN)
    agent.send_line()
    assert agent.finish() == 0
    await_stacks(fleet, [[SPIN, "Shop.Program.Farewell", "Shop.Program.Main"]])


def test_the_ptrace_sampler_has_the_same_stacks(lab, fleet, dotnet):
    fleet.attach(burn(lab, dotnet, "interop", "dynamic").pid, "--sampler", "ptrace", hz=97)
    await_stacks(fleet, STACKS["interop"] + STACKS["dynamic"])


def test_kestrel_under_load_has_whole_and_named_stacks(lab, fleet, dotnet):
    site = lab.start(*dotnet.command(lab, "Site"))
    lab.start("wrk", "-t1", "-c8", "-d300", f"{site.read_line()}/json")
    # The JIT compiler's own stacks may outgrow the copy, so most of its work must be done.
    until(lambda: cpu_seconds(site.pid) > 8, "the site to warm up")
    fleet.attach(site.pid, hz=1999)
    fleet.await_samples(5000)
    stacks = fleet.stacks()
    assert share(stacks, lambda stack: stack["complete"]) >= 99
    assert share(stacks, lambda stack: any("Kestrel" in name for name in names(stack["frames"]))) > 20
    # The runtime's native libraries are stripped.
    frames = [(frame, stack["samples"]) for stack in stacks for frame in flatten(stack["frames"])
              if not re.search(r"\.so[.\d]*$|^\[vdso]$", frame["module"])]
    unnamed = sum(samples for frame, samples in frames if frame["function"].startswith(frame["module"]))
    assert unnamed <= sum(samples for _, samples in frames) / 100


def test_kestrel_under_load_shows_a_known_split(lab, fleet, dotnet):
    site = lab.start(*dotnet.command(lab, "Site"))
    lab.start("wrk", "-t1", "-c8", "-d300", f"{site.read_line()}/split")
    until(lambda: cpu_seconds(site.pid) > 2, "the site to warm up")
    fleet.attach(site.pid, hz=2999)
    # Two points are then five standard deviations.
    until(lambda: fleet.functions().get("Shop.Site.Spin", {}).get("self_samples", 0) > 16000, "enough samples")
    split = [stack for stack in fleet.stacks() if names(stack["frames"])[0] == "Shop.Site.Spin"]
    for method, percent in {"Shop.Site.Price": 50, "Shop.Site.Tax": 30, "Shop.Site.Ship": 20}.items():
        assert share(split, lambda stack: names(stack["frames"])[1] == method) == pytest.approx(percent, abs=2)
    assert all(names(stack["frames"])[2] == "Shop.Site.CheckOutAsync" for stack in split)
