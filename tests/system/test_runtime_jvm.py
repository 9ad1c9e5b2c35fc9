"""Stacks of real JVMs, started with no flag for our sake."""

import json

import pytest
import subject_jvm
from harness import flatten, names, until
from runtime_checks import profile, share, threads
from sitting import sample
from subject_jvm import JAR, JAVAS, get, java, line_with

LADDER = [f"shop.Ladder{name}" for name in (".main", ".climb", ".first", ".second", "$Third.applyAsLong", ".fourth")]
TIERS = {"interpreted": ["-Xint"], "c1": ["-XX:TieredStopAtLevel=3"], "c2": ["-XX:-TieredCompilation", "-Xbatch"],
         "mixed": ["-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,*::first",
                   "-XX:CompileCommand=exclude,*::fourth"]}

INLINING = [*TIERS["c2"], "-XX:+UseG1GC", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,*Baker::rest",
            "-XX:CompileCommand=exclude,*Baker::main"]

each_version = pytest.mark.parametrize("version", JAVAS)


def start(lab, version, *arguments):
    process = lab.start(*java(version, "-cp", JAR, *arguments))
    assert process.read_line() == "ready", process.log()
    return process


@each_version
def test_a_server_has_its_known_split_whole_stacks_and_its_jars_name(lab, fleet, version):
    server, url = subject_jvm.serve(lab, version)
    before = get(url).split()
    lab.start("wrk", "-t1", "-c2", "-d300", f"{url}?rounds=3000000")
    stacks = profile(fleet, server.pid, 2000)
    pricing, rendering = (int(now) - int(then) for now, then in zip(get(url).split(), before))
    assert share(stacks, lambda stack: stack["complete"]) >= 99
    heavy, light = (share(stacks, lambda stack: f"shop.Server.{name}" in names(stack["frames"]))
                    for name in ("priceBasket", "renderPage"))
    assert heavy + light > 50 and abs(heavy / (heavy + light) - pricing / (pricing + rendering)) <= 0.02
    frames = flatten(stacks[0]["frames"])
    assert names(frames)[:3] == [f"shop.Server{name}" for name in (".priceBasket", ".handleRequest", "$$Lambda.handle")]
    assert (frames[0]["runtime"], frames[0]["module"]) == ("jvm", "shop") and "java.lang.Thread.run" in names(frames)
    assert fleet.coverage("--service", "shop", "--release", "1.4.2")["samples"] == fleet.coverage()["samples"]


@pytest.mark.parametrize("version, tier",
                         [("17", "interpreted"), ("17", "c2"), ("newest", "c1"), ("newest", "mixed")])
def test_no_caller_is_skipped_or_invented_in_any_tier(lab, fleet, version, tier):
    stacks = profile(fleet, start(lab, version, *TIERS[tier], "shop.Ladder").pid, 1000)
    assert share(stacks, lambda stack: stack["complete"]) >= 99
    for stack in (stack for stack in stacks if stack["complete"]):
        own = [name for name in names(stack["frames"])[::-1] if name.startswith("shop.") and "ambda" not in name]
        assert own == LADDER[:len(own)], names(stack["frames"])
    assert share(stacks, lambda stack: LADDER[-2] in names(stack["frames"])) > 20
    assert fleet.coverage("--service", "shop.Ladder")["samples"]


@each_version
def test_code_that_took_other_codes_place_never_has_its_name(lab, fleet, version):
    stacks = profile(fleet, start(lab, version, "-XX:+UseSerialGC", "-Xmx16m", "shop.Churn").pid, 700)
    pairs = {(caller, callee) for stack in stacks for caller in ("Left", "Rite") for callee in ("Left", "Rite")
             if {f"shop.Churn.use{caller}", f"shop.Churn${callee}.applyAsLong"} <= set(names(stack["frames"]))}
    assert pairs <= {("Left", "Left"), ("Rite", "Rite")}
    assert share(stacks, lambda stack: "shop.Churn.main" in names(stack["frames"]))


@each_version
def test_loops_that_were_inlined_keep_their_shares(lab, fleet, version):
    stacks = profile(fleet, start(lab, version, *INLINING, "shop.Baker").pid, 600)
    knead, shape = (share(stacks, lambda stack: [(frame["function"], frame.get("inlined")) for frame in stack["frames"]]
                          [0] == (f"shop.Baker.{name}", True)) for name in ("knead", "shape"))
    assert knead > 1.5 * shape > 15


@each_version
def test_sample_and_threads_have_inlined_methods_with_their_lines(lab, version):
    process = start(lab, version, *INLINING, "shop.Baker", "waits")

    def reading():
        stacks = (flatten(thread["frames"]) for thread in threads(lab, process.pid)["threads"])
        return next((frames for frames in stacks if "java.io.FileInputStream.readBytes" in names(frames)), None)
    own = [frame for frame in until(reading, "it to read") if frame["module"] == "shop"]
    assert [(frame["function"], frame["file"], frame["line"]) for frame in own] == [
        (f"shop.Baker.{method}", "shop/Baker.java", line_with("shop/Baker.java", text))
        for method, text in [("rest", "in.read"), ("prove", "rest(loaf"), ("bake", "prove(loaf"),
                             ("main", "bake(loaf")]]
    assert [bool(frame.get("inlined")) for frame in own] == [False, True, False, False]
    process.send_line()
    report = sample(lab, process.pid)
    assert any("shop.Baker.bake" in names(stack["frames"]) for stack in report["stacks"])
    assert "fix:" not in json.dumps(report)


def test_an_unknown_vm_has_native_frames_and_a_note(lab):
    home, real = lab.new_path("jdk"), JAVAS["17"].parents[1]
    (home / "lib/server").mkdir(parents=True)
    for path in (real / "lib").iterdir():
        if path.name != "server":
            (home / "lib" / path.name).symlink_to(path)
    library = (real / "lib/server/libjvm.so").read_bytes()
    (home / "lib/server/libjvm.so").write_bytes(library.replace(b"_log2_segment_size\0", b"_log3_segment_size\0"))
    answer = threads(lab, start(lab, "17", f"-XXaltjvm={home}/lib/server", "shop.Ladder").pid)
    assert "this Java VM is unknown" in json.dumps(answer)
    assert {frame["runtime"] for thread in answer["threads"] for frame in flatten(thread["frames"])} == {"native"}
