"""Stacks of real CPythons: Debian's 3.11, and conda-forge's others."""

import json
import shutil

import pytest
import subject_python
from harness import BIN, flatten, names, require, until
from runtime_checks import line_with, never_existed, profile, share, split, threads, whole_share
from sitting import sample
from subject_python import ENV, SOURCES, VERSIONS, interpreter, start

each_version = pytest.mark.parametrize("version", VERSIONS)


def ladder(version):
    constructor = "__init__" if version == "3.10" else "Third.__init__"  # a code object's full name came with 3.11
    return ["<module>", "climb", "first", "ledger_visit", "second", constructor, "fourth", "fünfte", "ledger_sum"]


def rungs(frames):
    return [frame["function"] for frame in flatten(frames)[::-1] if frame["module"] in ("ladder.py", "ledger.abi3.so")]


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_gunicorn_has_its_known_split_whole_stacks_and_lines(lab, fleet, version):
    server, url = subject_python.serve(lab, version)
    lab.start("wrk", "-t1", "-c2", "-d300", f"{url}?rounds=60000")
    stacks = profile(fleet, server.pid, 2500)
    assert whole_share(stacks) >= 99
    heavy, both = split(stacks, "price_basket", "render_page")
    assert both > 80 and abs(heavy - 75) <= 2
    frames = flatten(stacks[0]["frames"])
    assert names(frames)[:4] == ["spin", "price_basket", "application", "SyncWorker.handle_request"]
    assert names(frames)[-1] == "_start"
    assert [frames[1][key] for key in ("runtime", "module", "file", "line")] == [
        "python", "shop.py", str(SOURCES / "shop.py"), line_with(SOURCES / "shop.py", "return [spin")]
    assert fleet.coverage("--service", "gunicorn")["samples"] == fleet.coverage()["samples"]
    rows = fleet.query("top", "--limit", "0")["functions"]
    assert [row["function"] for row in rows].count("spin") == 1  # whatever the line


@each_version
def test_python_and_native_frames_interleave_and_none_is_skipped_or_invented(lab, fleet, version):
    stacks = profile(fleet, start(lab, "ladder.py", version).pid, 700)
    assert whole_share(stacks) >= 99
    for stack in filter(lambda stack: stack["complete"], stacks):
        own = [name for name in rungs(stack["frames"]) if "@plt" not in name and not name.startswith("ledger.abi3")]
        assert own == ladder(version)[:len(own)], names(stack["frames"])
    frames = next(flatten(stack["frames"]) for stack in stacks if names(stack["frames"])[0] == "ledger_sum")
    assert names(frames)[:9] == ladder(version)[::-1]
    assert [frame["line"] for frame in frames if frame["function"] in ("fünfte", "second", "first")] == [
        line_with(SOURCES / "ladder.py", text) for text in ("# in C", "# a constructor", "# through C")]


@pytest.mark.parametrize("version, options", [*((version, ()) for version in VERSIONS),
                                              ("3.11", ("--sampler", "ptrace"))])
def test_two_chains_that_alternate_are_never_mixed(lab, fleet, version, options):
    stacks = profile(fleet, start(lab, "seesaw.py", version).pid, 500, *options)
    assert share(stacks, never_existed) == 0
    left, both = split(stacks, "left_3", "right_3")
    assert both > 90 and 10 < left < 90


@each_version
def test_sample_and_threads_read_running_and_sleeping_threads(lab, version):
    process = start(lab, "ladder.py", version)

    def sleeper():
        return [thread for thread in threads(lab, process.pid)["threads"] if "doze" in names(thread["frames"])]
    (thread,) = until(sleeper, "the second thread to sleep")
    assert thread["tid"] != process.pid and "climb" not in names(thread["frames"])
    assert {"run", "Thread.run"} & set(names(thread["frames"]))
    stacks = [rungs(stack["frames"]) for stack in sample(lab, process.pid)["stacks"]]
    assert any(stack[:8] == ladder(version)[:8] for stack in stacks), stacks


def test_generated_code_never_gets_the_name_of_the_code_whose_memory_it_took(lab, fleet):
    """The even functions spend their time in the extension, and the odd ones never call it."""
    script = """import ledger, itertools
print('ready', flush=True)
for number in itertools.count():
    kind, work = ('odd', 'sum(range(10**7))') if number % 2 else ('evn', 'ext(10**8)')
    name = f'{kind}_{number % 100:02}'
    space = {'ext': ledger.sum}
    exec(f'def {name}(): {work}', space)
    space.pop(name)()
    del name, space
"""
    process = lab.start(interpreter("3.11"), "-c", script, env=ENV)
    assert process.read_line() == "ready"
    fleet.attach(process.pid)

    def callers():
        stacks = [names(stack["frames"]) for stack in fleet.stacks()]
        return {stack[stack.index("ledger_sum") + 1] for stack in stacks if "ledger_sum" in stack}
    until(lambda: len([name for name in callers() if name.startswith("evn")]) > 2, "three even functions")
    assert not [name for name in callers() if name.startswith("odd")]


def test_without_bpf_stacks_are_native_and_the_fix_is_told(lab, fleet):
    agent = fleet.attach(start(lab, "seesaw.py").pid, "--no-bpf")
    fleet.await_samples(100)
    until(lambda: "--sampler ptrace" in json.dumps(fleet.query("hosts")), "the note")
    agent.stop()
    stacks = fleet.stacks()
    assert {frame["runtime"] for stack in stacks for frame in flatten(stack["frames"])} <= {"native", "kernel"}
    assert fleet.coverage()["late"] == fleet.coverage()["samples"]


def test_an_agent_in_a_pid_namespace_reads_python_too(lab, fleet):
    require(lab.run("unshare", "--pid", "--fork", "true").returncode == 0, "needs namespaces")
    command = fleet.agent_command("--hz", 997, "--flush", "100ms", "--", interpreter("3.11"), SOURCES / "seesaw.py")
    lab.start("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", *command, env=ENV)
    fleet.await_function("left_3")


def test_an_unknown_version_has_native_frames_and_a_note(lab):
    """The real interpreter, which now calls itself 3.99."""
    image = interpreter("3.11").read_bytes()
    version = int(lab.run(interpreter("3.11"), "-c", "import sys; print(sys.hexversion)").stdout)
    old, new = (number.to_bytes(8, "little") for number in (version, version & ~0xff0000 | 99 << 16))
    assert image.count(old) == 1
    program = lab.dir / "python3.99"
    program.write_bytes(image.replace(old, new))
    shutil.copymode(interpreter("3.11"), program)
    process = lab.start(program, SOURCES / "seesaw.py", env={"PYTHONHOME": "/usr"})
    assert process.read_line() == "ready", process.log()
    answer = threads(lab, process.pid)
    assert "_PyEval_EvalFrameDefault" in names(answer["threads"][0]["frames"])
    assert "left_1" not in json.dumps(answer) and "right_1" not in json.dumps(answer)
    assert "this version or build of Python is unknown" in json.dumps(answer)
    assert "this version or build of Python is unknown" in lab.run(BIN / "fleetstack", "doctor", process.pid).stdout
