"""What the tests of `fleetstack threads` share."""

import json
import re
import shutil
from pathlib import Path

from harness import BIN, TARGETS, await_rest, children_of, require


def start_ready(lab, target, *arguments, prefix=()):
    """The process, with `said`, the words that it printed before it was ready, and `target`, its PID."""
    process = lab.start(*prefix, TARGETS / target, *arguments)
    process.said = []
    while (line := process.read_line()) != "ready":
        assert line, process.log()
        process.said += line.split()
    process.target = children_of(process.pid)[0] if "--fork" in prefix else process.pid
    return process


def start_asleep(lab, target, *arguments, **options):
    process = start_ready(lab, target, *arguments, **options)
    await_rest(process.target)
    return process


def run_threads(lab, *arguments, **options):
    result = lab.run(BIN / "fleetstack", "threads", *arguments, **options)
    assert not re.search(r"Sanitizer|runtime error:", result.stderr), result.stderr
    return result


def listing(lab, *arguments, **options):
    result = run_threads(lab, *arguments, "--json", **options)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def by_name(snapshot):
    return {thread["name"]: thread for thread in snapshot["threads"]}


def gcore(lab, pid):
    require(shutil.which("gdb"), "needs gdb; run tests/run")
    core = lab.new_path("core")
    result = lab.run("gdb", "-nx", "-batch", "-readnever", "-p", pid, "-ex", f"gcore {core}")
    assert core.exists(), result.stderr
    return core


# Keeps a core small.
SMALL_STACKS = ["prlimit", "--stack=262144"]
IN_NAMESPACES = ["unshare", "--pid", "--fork", "--kill-child"]


def check_cut_cores(lab, whole, lengths, *options):
    """Each gives an error, or a note and nothing that the whole core does not. Returns the frames that each gave."""
    expected = {thread["tid"]: thread["frames"] for thread in listing(lab, "--core", whole, *options)["threads"]}
    cut, counts = Path(shutil.copy(whole, lab.new_path("cut"))), []
    for length in sorted(lengths, reverse=True):
        with open(cut, "r+b") as file:
            file.truncate(length)
        result = run_threads(lab, "--core", cut, "--json", *options)
        if result.returncode:
            assert result.returncode == 1 and re.search("is truncated .*; fix: ", result.stderr), result.stderr
            counts.append(0)
            continue
        snapshot = json.loads(result.stdout)
        assert any(f"truncated: it has {length} of" in note for note in snapshot["notes"])
        for thread in snapshot["threads"]:
            known = expected[thread["tid"]]
            assert thread["frames"][0]["address"] == known[0]["address"]
            # A last frame in a file that cannot be verified has an address and no name.
            assert thread["frames"][:-1] == known[:len(thread["frames"]) - 1]
            assert thread["complete"] == (thread["frames"] == known)
        counts.append(sum(len(thread["frames"]) for thread in snapshot["threads"]))
    return counts
