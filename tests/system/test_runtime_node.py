"""Stacks of a real node, with a shared libnode as conda-forge builds it."""

import json
import os
import shutil

import pytest
import subject_node
from harness import flatten, names, require
from runtime_checks import profile, share, threads
from sitting import sample
from subject_node import NAMING, SOURCES, start

LADDER = ["<anonymous:1>", "climb", "first", "second", "Third", "fourth"]
# V8 finds the file of its builtins through /proc. Without that, as on overlayfs, it copies them.
WITHOUT_PROC = ["unshare", "--mount", "sh", "-c",
                'mount -t tmpfs none /proc && LD_LIBRARY_PATH="${0%/*}/../lib" exec "$0" "$@"']


def line_with(script, text):
    return next(number for number, line in enumerate((SOURCES / script).read_text().splitlines(), 1) if text in line)


def climber(lab, **settings):
    process = start(lab, "ladder.js", **settings)
    assert process.read_line() == "ready", process.log()
    return process


def test_a_server_has_its_known_split_whole_stacks_and_its_packages_name(lab, fleet):
    server, url = subject_node.serve(lab)
    lab.start("wrk", "-t1", "-c2", "-d300", f"{url}?rounds=4000000")
    stacks = profile(fleet, server.pid, 2500)
    assert share(stacks, lambda stack: stack["complete"]) >= 99
    heavy, light = (share(stacks, lambda stack: name in names(stack["frames"]))
                    for name in ("priceBasket", "renderPage"))
    assert heavy + light > 80 and abs(100 * heavy / (heavy + light) - 75) <= 2
    frames = flatten(stacks[0]["frames"])
    assert names(frames)[:2] == ["priceBasket", "handleRequest"] and "uv_run" in names(frames)
    assert [frames[0][key] for key in ("runtime", "module", "file", "line")] == [
        "node", "server.js", str(SOURCES / "server.js"), line_with("server.js", "function priceBasket")]
    assert fleet.coverage("--service", "shop-front")["samples"] == fleet.coverage()["samples"]


@pytest.mark.parametrize("flags, prefix", [
    pytest.param(["--no-opt", "--no-sparkplug"], [], id="interpreted"),
    pytest.param(["--no-opt"], [], id="baseline"),
    pytest.param(["--no-turbo-inlining"], [], id="optimised"),
    pytest.param(["--no-opt"], WITHOUT_PROC, id="copied-builtins"),
])
def test_no_caller_is_skipped_or_invented_in_any_tier(lab, fleet, flags, prefix):
    require(not prefix or lab.run("unshare", "--mount", "true").returncode == 0, "needs namespaces")
    stacks = profile(fleet, climber(lab, flags=flags, prefix=prefix).pid, 1500)
    assert share(stacks, lambda stack: stack["complete"]) >= 99
    named = [stack for stack in stacks if stack["complete"] and "[JavaScript]" not in names(stack["frames"])]
    assert share(stacks, lambda stack: stack in named) > 50  # code that took other code's place waits for its name
    for stack in named:
        frames = flatten(stack["frames"])[::-1]
        own = [frame["function"] for frame in frames if frame["module"] == "ladder.js"]
        assert own == LADDER[:len(own)], names(frames)
        if "second" in own:
            assert names(frames)[names(frames).index("second") - 1] == "Builtins_ArrayMap" or "inlining" in flags[0]
    assert {"fourth", "[regular expression]"} <= {name for stack in stacks for name in names(stack["frames"])}


def test_without_the_flags_stacks_are_whole_and_anonymous_and_the_fix_is_told(lab, fleet):
    process = climber(lab, options="")
    stacks = profile(fleet, process.pid, 1000)
    assert share(stacks, lambda stack: stack["complete"]) >= 99
    assert {frame["function"] for stack in stacks for frame in flatten(stack["frames"])
            if frame["runtime"] == "node"} == {"[JavaScript]", "[regular expression]"}
    assert f"NODE_OPTIONS='{NAMING}'" in json.dumps(threads(lab, process.pid))
    assert "Debugger" not in process.log()


def test_a_map_without_interpreted_functions_is_told_apart(lab):
    answer = threads(lab, climber(lab, options="--perf-basic-prof").pid)
    assert "leaves out interpreted functions" in json.dumps(answer)


@pytest.mark.parametrize("node", [subject_node.NODE, "single"], ids=["shared", "single"])
def test_sample_and_threads_name_javascript(lab, node):
    if node == "single":  # an official build, where the host has one
        node = shutil.which("node") or subject_node.NODE
    process = climber(lab, node=node)
    answer = threads(lab, process.pid)
    (main,) = [thread for thread in answer["threads"] if thread["tid"] == process.pid]
    assert "fix:" not in json.dumps(answer) and main["frames"]
    hottest = names(sample(lab, process.pid)["stacks"][0]["frames"])
    assert "climb" in hottest and hottest[-1] == "_start"


def test_a_script_without_a_package_gives_the_service_its_name(lab, fleet):
    shutil.copy(SOURCES / "ladder.js", lab.dir / "billing.js")
    (lab.dir / "early.js").touch()
    process = lab.start(subject_node.NODE, "-r", "./early.js", "billing.js")
    assert process.read_line() == "ready" and not os.path.exists(f"/tmp/perf-{process.pid}.map")
    fleet.attach(process.pid)
    fleet.await_samples(1, "--service", "billing")
