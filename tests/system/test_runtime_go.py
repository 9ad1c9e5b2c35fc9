"""Stacks of real Go programs, from Debian's compiler and from conda-forge's."""

import json
import re

import pytest
import subject_go
from harness import flatten, names, until
from listings import gcore, listing
from runtime_checks import line_with, profile, split, threads, whole_share
from sitting import await_asleep, sample
from subject_go import COMPILERS, SOURCES, program

each_compiler = pytest.mark.parametrize("compiler", COMPILERS)


def has_in_order(frames, wanted):
    rest = iter(names(frames))
    return all(name in rest for name in wanted)


def mixed(lab, compiler, job):
    process = lab.start(program("mixed", compiler), job)
    assert process.read_line() == "ready", process.log()
    return process


@each_compiler
def test_a_stripped_server_has_its_known_split_whole_stacks_lines_and_inlined_calls(lab, fleet, compiler):
    server, url = subject_go.serve(lab, compiler)
    lab.start("wrk", "-t1", "-c2", "-d300", f"{url}?rounds=2000000")
    stacks = profile(fleet, server.pid, 3000)
    assert whole_share(stacks) >= 99
    heavy, both = split(stacks, "main.priceBasket", "main.renderPage")
    assert both > 80 and abs(heavy - 75) <= 2
    frames = next(flatten(stack["frames"]) for stack in stacks if stack["frames"][0].get("function") == "main.mix")
    assert [(frame["function"], frame["line"]) for frame in frames[:3]] == [
        ("main.mix", line_with(SOURCES / "server/main.go", "twice over")),
        ("main.churn", line_with(SOURCES / "server/main.go", "= mix(")),
        ("main.work", line_with(SOURCES / "server/main.go", "unit of work"))]
    assert frames[0]["runtime"] == "go" and frames[0]["file"].endswith("server/main.go")
    assert has_in_order(frames, ["main.handleRequest", "net/http.(*conn).serve", "runtime.goexit"])
    assert fleet.coverage("--service", "server")["samples"] == fleet.coverage()["samples"]


CALLBACK = ["main.spin", "main.goRelay", "runtime.cgocallback", "crosscall2", "c_relay"]
WAYS = {
    "c": ["c_compute", "runtime.asmcgocall", "main.compute", "main.main"],
    "callback": [*CALLBACK, "main.callOut", *CALLBACK[1:], "main.callOut", "main.main"],
    "thread": [*CALLBACK, "c_thread"],
    "allocate": ["runtime.systemstack", "runtime.mallocgc", "main.allocate", "main.main"],
    "signal": ["runtime.sighandler", "<signal handler called>", "main.interrupt", "main.main"],
    "grow": ["runtime.copystack", "runtime.morestack", "main.descend", "runtime.goexit"],
}


def goes(way):
    return lambda stack: stack["complete"] and has_in_order(stack["frames"], way)


@each_compiler
@pytest.mark.parametrize("job", WAYS)
def test_hot_stacks_cross_between_c_the_system_stack_and_the_goroutine(lab, fleet, compiler, job):
    agent = fleet.attach(mixed(lab, compiler, job).pid)
    fleet.await_samples(400)
    until(lambda: any(map(goes(WAYS[job]), fleet.stacks())), f"a stack through {WAYS[job]}")
    until(lambda: whole_share(fleet.stacks()) >= 96, "those that are cut while it starts to be outweighed")
    agent.stop()
    stacks = fleet.stacks()
    assert whole_share(stacks) >= 95
    if "main.spin" in WAYS[job]:  # it reads the clock on the system stack
        assert any(map(goes(["runtime.nanotime1", *WAYS[job]]), stacks))
        assert not [s for s in stacks if goes(["main.spin"])(s) and not goes(WAYS[job])(s)]


def test_the_ptrace_sampler_crosses_the_stacks_too(lab, fleet):
    stacks = profile(fleet, mixed(lab, "conda", "callback").pid, 100, "--sampler", "ptrace")
    assert any(map(goes(WAYS["callback"]), stacks))


def test_without_bpf_a_stack_is_cut_where_it_leaves_its_copy(lab, fleet):
    stacks = profile(fleet, mixed(lab, "conda", "c").pid, 100, "--no-bpf")
    in_c = [stack for stack in stacks if names(stack["frames"])[0] == "c_compute"]
    assert {(stack["complete"], names(stack["frames"])[-1]) for stack in in_c} == {(False, "runtime.asmcgocall")}


@each_compiler
def test_sample_follows_callbacks_and_threads_follows_a_sleeper_in_c(lab, compiler):
    busy = mixed(lab, compiler, "callback")
    until(lambda: any(has_in_order(stack["frames"], WAYS["callback"]) for stack in sample(lab, busy.pid)["stacks"]),
          "a snapshot in the callback")
    busy.kill()
    idle, way = mixed(lab, compiler, "wait"), ["c_wait", "runtime.asmcgocall", "main.main", "runtime.goexit"]
    until(lambda: any(has_in_order(thread["frames"], way) for thread in threads(lab, idle.pid)["threads"]), "c_wait")


@each_compiler
def test_each_thread_of_an_idle_server_reaches_its_root(lab, compiler):
    server, _ = subject_go.serve(lab, compiler)
    await_asleep(server.pid)
    answer = threads(lab, server.pid)
    roots = {names(thread["frames"])[-1] for thread in answer["threads"]}
    assert "runtime.mstart" in roots and roots <= {"runtime.mstart", "runtime.mcall", "runtime.goexit"}
    assert "fix:" not in json.dumps(answer)


def test_a_core_has_the_way_from_c_into_the_goroutine(lab):
    idle = mixed(lab, "debian", "wait")
    until(lambda: "c_wait" in json.dumps(threads(lab, idle.pid)), "c_wait")
    listed = listing(lab, "--core", gcore(lab, idle.pid))["threads"]
    assert any(has_in_order(thread["frames"], ["c_wait", "main.main", "runtime.goexit"]) for thread in listed)


def altered(lab, old, new):
    path = lab.new_path("server")
    path.write_bytes(program("server", "conda").read_bytes().replace(old, new))
    path.chmod(0o755)
    return path


def test_an_unknown_version_has_no_inlined_calls_and_says_so(lab, fleet):
    version = re.search(rb"Go buildinf:.{19}(go1\.\d\d)", program("server", "conda").read_bytes(), re.S)[1]
    server = lab.start(altered(lab, version, b"go1.99"))
    lab.start("wrk", "-t1", "-c1", "-d300", f"http://127.0.0.1:{server.read_line()}/?rounds=2000000")
    frames = flatten(profile(fleet, server.pid, 200)[0]["frames"])
    assert names(frames)[0] == "main.work" and not frames[0].get("line") and frames[1]["line"]
    assert "this version of Go is unknown" in json.dumps(threads(lab, server.pid))
