"""Debian's PHP 8.2, as php-fpm behind nginx and as a command."""

import json
from pathlib import Path

import pytest
import subject_php
from harness import children_of, flatten, names, tracer_of, until
from runtime_checks import get, line_with, never_existed, profile, share, split, threads, whole_share
from sitting import sample
from subject_php import SOURCES, start

JIT = ["zend_extension=opcache", "opcache.enable_cli=1", "opcache.jit_buffer_size=8M", "opcache.jit=tracing",
       "opcache.file_update_protection=0"]


@pytest.mark.parametrize("settings", [["zend_extension=opcache"], []], ids=["opcache", "compiled-each-time"])
def test_php_fpm_has_its_known_split_and_whole_stacks(lab, fleet, settings):
    server, url = subject_php.serve(lab, settings)
    lab.start("wrk", "-t1", "-c2", "-d300", f"{url}?rounds=600000")
    stacks = profile(fleet, server.pid, 2500)
    assert whole_share(stacks) >= 99
    heavy, both = split(stacks, "Basket::price", "renderPage")
    assert both > 80 and abs(heavy - 75) <= 2
    frames = flatten(stacks[0]["frames"])
    assert names(frames)[:5] == ["spin", "array_map", "Basket::price", "{main}", "zend_execute"]
    assert [frames[2][key] for key in ("runtime", "module", "file", "line")] == [
        "php", "shop.php", str(SOURCES / "shop.php"), line_with(SOURCES / "shop.php", "// through C")]


@pytest.mark.parametrize("options", [(), ("--sampler", "ptrace")], ids=["perf", "ptrace"])
def test_two_chains_that_alternate_are_never_mixed(lab, fleet, options):
    stacks = profile(fleet, start(lab, "seesaw.php").pid, 500, *options)
    assert share(stacks, never_existed) == 0
    left, both = split(stacks, "left_3", "right_3")
    assert both > 90 and 10 < left < 90
    assert fleet.coverage("--service", "seesaw")["samples"]


def test_sample_and_threads_name_php(lab):
    process = start(lab, "seesaw.php")
    answer = threads(lab, process.pid)
    assert "{main}" in names(answer["threads"][0]["frames"]) and "fix:" not in json.dumps(answer)
    stacks = sample(lab, process.pid)["stacks"]
    assert not any(map(never_existed, stacks))
    assert any({"left_3", "right_3"} & set(names(stack["frames"])) for stack in stacks)


def test_a_library_s_thread_with_a_cut_stack_gets_no_php_frames(lab):
    process = start(lab, "foreign.php", ["extension=ffi"])
    calls = list(Path(f"/proc/{process.pid}/task").glob("*/syscall"))
    until(lambda: any(call.read_text().startswith("34 ") for call in calls), "the thread to pause")
    stacks = [names(thread["frames"]) for thread in threads(lab, process.pid)["threads"]]
    assert sorted("{main}" in stack for stack in stacks) == [False, True]


def test_with_the_jit_no_stack_is_invented_and_the_fix_is_told(lab, fleet):
    process = start(lab, "seesaw.php", JIT)
    stacks = profile(fleet, process.pid, 500)
    assert share(stacks, never_existed) == 0 and split(stacks, "left_1", "right_1")[1] > 90
    assert "opcache.jit=disable" in json.dumps(threads(lab, process.pid))


def test_three_bugs_of_a_worker_give_three_signatures_under_their_php_frames(lab, fleet):
    server, url = subject_php.serve(lab)
    fleet.attach(server.pid, hz=19)
    for count, bug in enumerate(["measure", "clear", "flatten"] * 2, 1):
        until(lambda: get(url) and all(map(tracer_of, children_of(server.pid))), "a traced worker")
        assert get(f"{url}?bug={bug}") is None
        fleet.await_crashes(count)
    rows = fleet.crashes()
    assert [row["count"] for row in rows] == [2, 2, 2]

    def blaming(function):
        (row,) = [row for row in rows if function in row["title"]]
        return fleet.query("crash", row["id"])
    assert blaming("clearCache")["kind"] == "segfault" and blaming("flatten")["kind"] == "stack-overflow"
    frames = flatten(blaming("measureTitle")["latest"]["threads"][0]["frames"])
    assert [(frame["function"], frame["line"]) for frame in frames if frame["module"] == "shop.php"] == [
        ("measureTitle", line_with(SOURCES / "shop.php", "// the fault")),
        ("{main}", line_with(SOURCES / "shop.php", "'measure' =>"))]
