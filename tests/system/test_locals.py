"""`fleetstack threads --locals` shows the values that the program has, and that gdb shows."""

import json
import shutil

import pytest
from harness import cpu_seconds, flatten, require, until
from listings import gcore, listing, start_asleep, start_ready

BUILDS = ["keeper", "keeper-unoptimised", "keeper-dwarf4", "keeper-32"]
GONE = "optimised out"
# For each frame, its address and the visible variables that are numbers or pointers; null if optimised out.
ASK_GDB = """
import json
frames, frame = [], gdb.newest_frame()
while frame:
    values = {}
    try:
        block = frame.block()
    except RuntimeError:
        block = None
    while block:
        for symbol in block:
            if not (symbol.is_variable or symbol.is_argument) or symbol.name in values:
                continue
            code = symbol.type.strip_typedefs().code
            if code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_FLT):
                value = symbol.value(frame)
                values[symbol.name] = None if value.is_optimized_out else (
                    float(value) if code == gdb.TYPE_CODE_FLT else int(value))
        block = None if block.function else block.superblock
    frames.append({"address": frame.pc(), "values": values})
    frame = frame.older()
print("FRAMES", json.dumps(frames))
"""


def variables(snapshot):
    """By function, and then by name."""
    return {frame["function"].partition("(")[0]: {entry["name"]: entry["value"] for entry in frame["variables"]}
            for frame in flatten(snapshot["threads"][0]["frames"])}


@pytest.mark.parametrize("target", BUILDS)
def test_every_kind_of_value_is_shown_in_its_scope(lab, target):
    snapshot = listing(lab, start_asleep(lab, target).pid, "--locals")
    shown = variables(snapshot)
    assert shown["scalars"].pop("pointer").startswith("0x") and shown["scalars"].pop("flag") in ["true", GONE]
    assert shown["scalars"] == {
        "negative": "-7", "huge": "18446744073709551615", "ratio": "0.1", "calls": "7", "letter": "65 'A'",
        "tiny": r"-3 '\xfd'", "port": "8080", "third": "0.33333334", "precise": "2.5", "named": "BELOW",
        "unnamed": "3", "small": "HIGH", "counter": "12", **dict.fromkeys(["place", "numbers", "all"], "not shown")}
    assert shown["strings"] == {
        "literal": '"a literal"', "referred": '"by reference"', "counter": "12", "array": '"on the stack"',
        "heap": '"on the heap"', "none": "0x0", "wild": "0x10 (unreadable)", "odd": r'"a\"b\\\n\x1b\xffé"',
        "unended": '"abc"', "brief": '"brief"', "all": "not shown",
        **dict.fromkeys(["lengthy", "endless"], f'"{"x" * 256}"...')}
    assert shown["scopes"].pop("level") == (GONE if target == "keeper-32" else "10")
    assert shown["scopes"] == {"outer": "11", "round": "3", "hidden": "2"}
    assert shown["inlined"] == {"inner_argument": "71", "inner_local": "72"}
    assert (shown["scarce"]["kept"], shown["scarce"]["constant"], shown["scarce"]["passed"]) == ("1001", "-42", "555")
    # 32-bit code has its arguments on the stack.
    assert shown["scarce"]["lost"] == ("77" if target in ["keeper-unoptimised", "keeper-32"] else GONE)

    note = snapshot["notes"][-1]
    assert "after the process had resumed" in note and "heap in strings" in note and "calls in scalars" in note
    assert "literal" not in note and "array" not in note
    frame = next(frame for frame in snapshot["threads"][0]["frames"] if frame["function"] == "scalars")
    assert [entry["name"] for entry in frame["variables"] if entry["argument"]] == ["negative", "huge", "flag", "ratio"]
    assert {"port_t", "struct point", "struct point *", "int[2]"} < {entry["type"] for entry in frame["variables"]}


@pytest.mark.parametrize("target", ["keeper", "keeper-unoptimised", "keeper-32"])
def test_no_value_differs_from_that_of_gdb(lab, target):
    require(shutil.which("gdb"), "needs gdb; run tests/run")
    pid = start_asleep(lab, target).pid
    ours = listing(lab, pid, "--locals")["threads"][0]["frames"]
    script = lab.new_path("ask").with_suffix(".py")
    script.write_text(ASK_GDB)
    result = lab.run("gdb", "-nx", "-batch", "-p", pid, "-ex", "set backtrace past-main", "-x", script)
    theirs = json.loads(result.stdout.partition("FRAMES")[2].partition("\n")[0] or pytest.fail(result.stderr))
    assert [int(frame["address"], 16) for frame in ours] == [frame["address"] for frame in theirs]
    compared = 0
    for our, their in zip(ours, theirs):
        shown = {entry["name"]: entry["value"] for entry in our["variables"]}
        for name, value in their["values"].items():
            text = shown.get(name, GONE).partition(" (")[0].partition(" '")[0]
            if text == GONE:
                assert value is None or our["module"] != target, name
            elif not text.startswith('"'):
                assert value == (pytest.approx(float(text)) if isinstance(value, float) else int(text, 0)), name
                compared += 1
    assert compared > 20


def test_a_core_has_the_same_values_and_none_is_late(lab):
    pid = start_asleep(lab, "keeper").pid
    live, dead = listing(lab, pid, "--locals"), listing(lab, "--core", gcore(lab, pid), "--locals")
    assert variables(dead) == variables(live) and not any("resumed" in note for note in dead["notes"])


@pytest.mark.parametrize("target", ["keeper", "keeper-32"])
def test_the_innermost_frame_has_its_scratch_registers(lab, target):
    pid = start_ready(lab, target, "spin").pid
    until(lambda: cpu_seconds(pid) > 0.03, "it to spin")
    assert variables(listing(lab, pid, "--locals"))["spin"]["scratch"] == "31337"
    dead = listing(lab, "--core", gcore(lab, pid), "--locals")
    assert variables(dead)["spin"] == {"scratch": "31337", "real": "0.75"}


def test_each_round_of_a_recursion_has_its_own_values(lab):
    pid = start_asleep(lab, "waiter-unoptimised", "deep", 300).pid
    frames = listing(lab, pid, "--locals", "--no-fold")["threads"][0]["frames"]
    values = [frame["variables"][0]["value"] for frame in frames if frame["function"] == "descend"]
    assert values == [str(left) for left in range(1, 301)]


def test_a_program_without_dwarf_says_so(lab):
    snapshot = listing(lab, start_asleep(lab, "waiter-stripped", "pool", 1).pid, "--locals")
    assert not any(variables(snapshot).values()) and "waiter-stripped have no variables" in snapshot["notes"][0]
