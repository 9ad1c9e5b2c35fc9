"""Code of an unknown JIT compiler, named from its perf map."""

import json
import os
import pwd
import time
from pathlib import Path

import pytest
from harness import BIN, RUNTIMES, TARGETS, children_of, flatten, names, require, until
from sitting import NOBODY
from subject_node import forget_map_at_close

CHAIN = ["jit inner", "jit middle", "jit outer", "run_generated", "main"]


def start(lab, *arguments, prefix=(), program=TARGETS / "jitter"):
    """Returns it, and the lines that it printed."""
    process = lab.start(*prefix, program, *arguments)
    forget_map_at_close(lab, process.pid)
    return process, "".join(iter(process.stdout.readline, "ready\n"))


def await_threads(lab, pid, condition):
    """The first answer whose stack meets the condition, as text, and that stack's names."""
    def ask():
        text = lab.run(BIN / "fleetstack", "threads", pid, "--json").stdout
        frames = flatten(json.loads(text)["threads"][0]["frames"])
        return condition(frames) and (text, names(frames))
    return until(ask, "a stack in generated code")


def is_generated(frames):
    return frames[0]["module"] in ("[jit]", "[generated code]")


def map_of(process):
    path = Path(f"/tmp/perf-{process.pid}.map")
    path.unlink(missing_ok=True)
    return path


def test_every_stack_is_whole_and_true_with_or_without_a_frame_pointer(lab, fleet):
    fleet.attach(start(lab, "write", "spin")[0].pid)
    fleet.await_samples(500)
    stacks = fleet.stacks()
    for stack in stacks:
        own = names(stack["frames"])[:names(stack["frames"]).index("main") + 1]
        assert stack["complete"] and own == CHAIN[-len(own):]
    assert CHAIN[0] in [names(stack["frames"])[0] for stack in stacks]


def test_code_that_shows_no_way_out_ends_the_stack(lab):
    process, _ = start(lab, "write", "hide")
    text, found = await_threads(lab, process.pid, lambda frames: frames[0]["function"] == "jit inner")
    assert found == ["jit inner"] and "no unwind information" in text


def test_later_lines_win_among_rubbish_and_a_rewritten_map_is_read_anew(lab, fleet):
    process, lines = start(lab, "print", "spin")
    path = map_of(process)
    fleet.attach(process.pid)
    fleet.await_samples(1)
    path.write_text(lines)
    fleet.await_function("jit inner")
    with open(path, "ab") as out:
        out.write(b"\n\0\xff zz\nffffffffffffffff 10 wraps\n10 0 empty\n" + b"x" * 100000 + b"\n")
        out.write(b"".join(b"%x 10 filler\n" % (16 * number) for number in range(20000)))
        out.write(lines.replace("inner", "\x1b[2Jsecond").encode().replace(b"second", b"second\xff"))
    fleet.await_function("jit \x1b[2Jsecond\ufffd")
    path.write_text(lines.replace("inner", "third"))
    fleet.await_function("jit third")


@pytest.mark.parametrize("fault, words", [("symlink", "is a link"), ("fifo", "no regular file"),
                                          ("foreign", "another user's"), ("stale", "an earlier process")])
def test_a_map_that_is_not_the_processs_own_is_refused(lab, fault, words):
    process, lines = start(lab, "print", "spin")
    path = map_of(process)
    if fault == "fifo":
        os.mkfifo(path)
    else:
        (lab.dir / "elsewhere" if fault == "symlink" else path).write_text(lines)
    if fault == "symlink":
        path.symlink_to(lab.dir / "elsewhere")
    if fault == "foreign":
        os.chown(path, pwd.getpwnam("nobody").pw_uid, -1)
    if fault == "stale":
        os.utime(path, (time.time() - 3600,) * 2)
    text, found = await_threads(lab, process.pid, is_generated)
    assert len(found) == 1 and found[0] not in CHAIN and words in text


def test_a_container_has_its_own_map_and_a_crash_keeps_it(lab, fleet):
    require(lab.run("unshare", "--pid", "--fork", "--mount-proc", "true").returncode == 0, "needs namespaces")
    script = 'mount -t tmpfs none /mnt && cp "$0" /mnt/jitter && mount -t tmpfs none /tmp && "$@"; true'
    container = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", script, TARGETS / "jitter",
                 *NOBODY]
    process, _ = start(lab, "write", "spin", prefix=container, program="/mnt/jitter")
    (inner,) = children_of(children_of(process.pid)[0])
    assert await_threads(lab, inner, is_generated)[1][-1] == "_start"

    fleet.watch(*container, "/mnt/jitter", "write", "crash")
    crash = fleet.only_crash()
    assert "jit inner" in crash["title"] and names(crash["latest"]["threads"][0]["frames"])[:5] == CHAIN


@pytest.mark.parametrize("version", ["3.12", "3.13"])
def test_the_trampolines_of_cpython_are_stepped_through(lab, fleet, version):
    python = RUNTIMES / f"python-{version}/bin/python3"
    require(python.exists(), f"needs CPython {version} in RUNTIMES; run tests/run")
    script = "def tiny(): pass\ndef spin():\n print('ready', flush=True)\n while True: tiny()\nspin()"
    fleet.attach(start(lab, "-X", "perf", "-c", script, program=python)[0].pid)
    fleet.await_samples(500)
    stacks, coverage = fleet.stacks(), fleet.coverage()
    assert coverage["truncated"] <= 0.01 * coverage["samples"]
    # Each call enters the interpreter's loop anew, where for a moment its frames cannot be found.
    assert not any("[unloaded code]" in names(stack["frames"]) for stack in stacks)
    assert any(names(stack["frames"])[:3] == ["tiny", "spin", "<module>"] for stack in stacks)
