"""Profiles for other tools."""

import collections
import gzip
import os
import pty
import re
import shutil
import subprocess

import pytest
from harness import BIN, TARGETS, require
from made_profiles import MILLISECOND, deliver

CPP = "shop::Cart<std::pair<int, long> >::total(int) const"


def pprof(lab, *arguments):
    require(shutil.which("go"), "needs Go; run tests/run")
    result = lab.run("go", "tool", "pprof", *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def pprof_top(lab, path, *options):
    text = pprof(lab, "-top", "-nodefraction=0", *options, path)
    rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+% +(.*)$", text, re.M)
    return int(re.search(r"of (\d+)(?:ns)? total", text)[1]), {name: (int(own), int(all_)) for own, all_, name in rows}


def folded(fleet, *arguments):
    lines = fleet.text("export", "--format", "folded", *arguments).splitlines()
    return {path: int(count) for path, _, count in (line.rpartition(" ") for line in lines)}


def test_pprof_and_folded_stacks_have_the_totals_of_top(lab, fleet):
    agent = fleet.agent("--", TARGETS / "burner", "split")
    fleet.await_samples(300)
    agent.stop()
    deliver(fleet, {("main", CPP, "walk", "visit", "walk"): 30, (None, CPP): 7}, period=52 * MILLISECOND)
    top, path = fleet.query("top", "--limit", "0"), lab.new_path("cpu")
    assert fleet.query("export", "-o", path)["format"] == "pprof" and path.read_bytes()[:2] == b"\x1f\x8b"

    # pprof knows a function by its name alone.
    def by_name(own, total):
        sums = collections.defaultdict(lambda: (0, 0))
        for row in top["functions"]:
            sums[row["function"]] = (sums[row["function"]][0] + row[own], sums[row["function"]][1] + row[total])
        return sums
    assert pprof_top(lab, path, "-sample_index=samples") == (top["coverage"]["samples"],
                                                             by_name("self_samples", "total_samples"))
    total, functions = pprof_top(lab, path, "-unit=ns")
    assert total / 1e9 == pytest.approx(top["coverage"]["cpu_seconds"])
    for name, seconds in by_name("self_seconds", "total_seconds").items():
        assert [ns / 1e9 for ns in functions[name]] == pytest.approx(seconds)

    counts = folded(fleet)
    assert sum(counts.values()) == top["coverage"]["samples"]
    assert counts[CPP] == pytest.approx(7 * 0.052 / top["coverage"]["cpu_seconds"] * sum(counts.values()), abs=1)
    assert folded(fleet, "--service", "shop") == {f"main;{CPP};walk;visit;walk": 30, CPP: 7}
    assert folded(fleet, "--service", "shop", "--ignore", "visit") == {CPP: 7}


def test_the_kernels_time_goes_where_top_puts_it(fleet):
    deliver(fleet, {("main", "write", ("sys_write", "kernel"), ("copy", "kernel")): 5, ("main", "write"): 1})
    assert folded(fleet) == {"main;write": 6} and fleet.functions()["write"]["self_samples"] == 6
    assert folded(fleet, "--kernel") == {"main;write;sys_write;copy": 5, "main;write": 1}


def test_no_name_breaks_a_folded_line_or_reaches_a_terminal_through_pprof(lab, fleet):
    deliver(fleet, {("# top", "hash<[u8; 32]>", "worker 12"): 3, ("main", "a\nb 1\x1b[2J", "v 1.5"): 2})
    assert folded(fleet) == {"_ top;hash<[u8: 32]>;worker_12": 3, "main;a\\x0ab 1\\x1b[2J;v_1.5": 2}
    assert fleet.query("export", "-o", "cpu.folded")["format"] == "folded"
    fleet.text("export", "-o", "cpu.pb.gz")
    assert "a\\x0ab 1\\x1b[2J" in pprof(lab, "-traces", "cpu.pb.gz")


def test_pprof_goes_into_a_pipe_but_not_to_a_terminal(lab, fleet):
    deliver(fleet, {("main",): 1})
    command = [BIN / "fleetstack", "export", "--server", fleet.url, "--token-file", fleet.data / "reader.token"]
    env = {**os.environ, **lab.env}
    assert subprocess.run(command, capture_output=True, env=env).stdout[:2] == b"\x1f\x8b"
    screen, terminal = pty.openpty()
    refused = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, text=True, env=env)
    os.close(screen)
    os.close(terminal)
    assert refused.returncode == 2 and "-o cpu.pb.gz" in refused.stderr


def test_a_profile_larger_than_a_message_comes_whole(lab, fleet):
    names = [f"f{number:05}".ljust(1024, "x") for number in range(34000)]  # 33 MiB
    deliver(fleet, {("main", *names[start:start + 10]): 1 + start for start in range(0, len(names), 10)}, batch=1000)
    written = fleet.query("export", "-o", "cpu.pb.gz")
    assert written["stacks"] == 3400
    assert gzip.decompress((lab.dir / "cpu.pb.gz").read_bytes()).count(b"x" * 1018) == len(names)
