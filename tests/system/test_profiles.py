"""The views of a profile, and comparisons, on real processes. tests/unit/test_profiles.c has the exact figures."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import termios

import pytest
from harness import BIN, TARGETS, children_of, cpu_seconds, names, open_lab, status_field, until


@pytest.fixture(scope="module")
def shop():
    """Release 1.0 on one host. Then 1.1, where half of the time is in another function, on three; one stayed behind."""
    with open_lab() as lab:
        fleet = lab.aggregator()

        def start(program, host, release, zone, hz=997):
            return fleet.agent("--host-name", host, "--service", "shop", "--release", release, "--crashes", "off",
                               "--label", f"zone={zone}", "--", TARGETS / program, "split", "0.6", hz=hz)
        start("burner", "web-1", "1.0", "eu").finish()
        for agent in [start("burner-renamed", "web-1", "1.1", "eu"), start("burner-renamed", "web-2", "1.1", "eu"),
                      start("burner-renamed", "web-3", "1.1", "us", hz=499), start("burner", "web-4", "1.0", "us")]:
            agent.finish()
        yield fleet


def on_terminal(fleet, *arguments):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    process = subprocess.Popen([BIN / "fleetstack", *arguments, "--server", fleet.url, "--token-file",
                                fleet.data / "reader.token"], stdout=terminal,
                               env={**os.environ, **fleet.lab.env, "NO_COLOR": "1", "TERM": "xterm"})
    os.close(terminal)
    return process, screen


def read_screen(screen):
    try:
        return os.read(screen, 65536)
    except OSError:
        return b""


def follow_hint(fleet, text):
    command = shlex.split(re.search(r"^Next: (.*)", text, re.M)[1])
    assert command[0] == "fleetstack"
    return fleet.text(*command[1:])


def test_diff_finds_what_the_last_release_changed_and_nothing_else(shop):
    assert [(row["release"], row["hosts"]) for row in shop.query("releases")["releases"]] == [("1.1", 3), ("1.0", 2)]
    answer = shop.query("diff", "--limit", "0")
    (comparison,) = answer["comparisons"]
    assert (comparison["base"]["releases"], comparison["new"]["releases"]) == (["1.0"], ["1.1"])
    rows = answer["functions"]
    assert [row["function"] for row in rows if row["significant"]] == ["other_half", "burn_half"]
    assert (rows[0]["function"], rows[0]["base_percent"], rows[0]["new_percent"]) == (
        "other_half", 0, pytest.approx(50, abs=12))
    text = shop.text("diff")
    assert re.search(r"rose .* other_half$", text, re.M) and re.search(r"noise .* burn_fifth$", text, re.M)
    assert "split_once" in follow_hint(shop, text)


def test_equal_profiles_at_other_rates_and_on_fewer_hosts_have_no_change(shop):
    sides = ("diff", "--release", "1.1", "--base", "zone=eu", "--new", "zone=us")
    (comparison,) = shop.query(*sides)["comparisons"]
    assert (comparison["base"]["coverage"]["hosts"], comparison["new"]["coverage"]["hosts"]) == (2, 1)
    assert comparison["significant"] == 0
    assert "No share of self time changed by more than sampling noise." in shop.text(*sides)


def test_diff_between_times(shop):
    deploy = shop.query("releases")["releases"][0]["first_seen"]
    for base, new in [(f"1h..{deploy}", f"{deploy}..now"), (f"..{deploy}", deploy)]:
        sides = ("--base", f"time={base}", "--new", f"time={new}")
        assert shop.query("diff", "--host", "web-1", *sides)["functions"][0]["function"] == "other_half"


def test_outliers_names_the_host_and_the_function(shop):
    (outlier,) = shop.query("outliers", "--host", "web-[234]")["outliers"]
    assert (outlier["host"], outlier["function"], outlier["release"], outlier["usual_percent"]) == (
        "web-4", "burn_half", "1.0", 0)
    assert re.search(r"rose .* burn_half$", follow_hint(shop, shop.text("outliers", "--host", "web-[234]")), re.M)
    alike = shop.query("outliers", "--release", "1.1")
    assert (alike["outliers"], alike["judged"]) == ([], 3)
    assert "No service has 3 hosts" in shop.text("outliers", "--release", "1.0")


def test_top_and_stacks_by_each_key(shop):
    samples = shop.coverage()["samples"]
    for key, wanted in [("host", {"web-1", "web-2", "web-3", "web-4"}), ("service", {"shop"}),
                        ("release", {"1.0", "1.1"}), ("zone", {"eu", "us"}), ("module", {"burner", "burner-renamed"})]:
        groups = shop.query("top", "--by", key, "--limit", "0")["groups"]
        assert wanted <= {group["name"] for group in groups} and sum(group["samples"] for group in groups) == samples
        stacks = shop.stacks("--by", key)
        for group in groups:
            assert sum(stack["samples"] for stack in stacks if stack["group"] == group["name"]) == group["samples"]
    result = shop.cli("top", "--by", "hots")
    assert result.returncode == 2 and "host, service, release, thread, module, zone" in result.stderr


def threads_of(fleet, *filters):
    return {row["name"] for row in fleet.query("top", "--by", "thread", "--limit", "0", *filters)["groups"]}


def test_short_threads_keep_their_names_and_a_pool_is_one_row(fleet):
    fleet.agent("--crashes", "off", "--", TARGETS / "burner", "named", "worker-1", "worker-22", "-",
                os.fsdecode(b"\x1b[2J\xff\n;"))
    fleet.await_samples(400, "--focus", "named_thread")
    # Where the kernel has dropped a record, a thread is unknown.
    threads = until(lambda: len(found := threads_of(fleet, "--focus", "burn_fifth") - {""}) >= 3 and found, "each name")
    assert threads == {"worker-*", "burner", "\x1b[2J\ufffd\n;"}
    for command in ["top", "stacks"]:
        assert "\x1b" not in fleet.text(command, "--by", "thread")


def test_the_names_of_threads_are_bounded(fleet):
    words = [f"{first}x{second}" for first in "ghijklmnop" for second in "ghijklmnop"]
    agent = fleet.agent("--crashes", "off", "--flush", "1h", "--", TARGETS / "burner", "named", *words)
    (pid,) = until(lambda: [pid for pid in children_of(agent.pid) if status_field(pid, "Name") == "burner"],
                   "its start")
    until(lambda: cpu_seconds(pid) > 1, "many rounds")
    agent.stop()
    threads = threads_of(fleet)
    # A profile has 64 at most. A sample from before the exec makes a profile of its own.
    assert 64 <= len(threads) <= 66 and "(other)" in threads


def test_the_ptrace_sampler_names_threads(fleet):
    fleet.agent("--sampler", "ptrace", "--crashes", "off", "--", TARGETS / "burner", "split", hz=200)
    until(lambda: "burner" in threads_of(fleet), "a named sample")


def test_focus_ignore_and_sort(shop):
    whole = shop.functions()
    focused = shop.functions("--focus", "half")
    assert "burn_fifth" not in focused and focused["burn_half"] == whole["burn_half"]
    assert {"burn_half", "other_half"}.isdisjoint(shop.functions("--ignore", "burn_half|other_*"))
    assert all("burn_fifth" in names(stack["frames"]) for stack in shop.stacks("--focus", "burn_f*"))
    totals = [row["total_seconds"] for row in shop.query("top", "--sort", "total")["functions"]]
    assert totals == sorted(totals, reverse=True)
    callees = shop.query("callees", "split_once")
    assert sum(row["samples"] for row in callees["callees"]) == callees["function"]["total_samples"]


def test_every_view_fits_80_columns(shop):
    for command in ["top", "top --by host", "stacks --by zone", "diff", "releases", "outliers", "callers burn_fifth"]:
        process, screen = on_terminal(shop, *command.split())
        lines = b"".join(iter(lambda: read_screen(screen), b"")).decode().splitlines()
        os.close(screen)
        assert process.wait() == 0 and lines
        assert max(len(line) for line in lines if not line.startswith("  fleetstack ")) <= 80, lines


def test_watch_draws_a_terminal_anew(shop):
    process, screen = on_terminal(shop, "top", "--watch", "--interval", "20ms", "--sort", "total", "--since", "1h")
    try:
        output = b""
        while output.count(b"\x1b[H\x1b[J") < 3:
            assert (more := read_screen(screen))
            output += more
        process.send_signal(signal.SIGINT)
        while read_screen(screen):
            pass
        assert process.wait() == 0
    finally:
        process.kill()
        os.close(screen)
    page = output.split(b"\x1b[H\x1b[J")[1].decode()
    assert "split_once" in page and page.count("\n") < 24


def test_watch_sees_new_samples_and_outlasts_a_restart(lab, fleet):
    watcher = lab.start(BIN / "fleetstack", "top", "--watch", "--interval", "50ms", "--json", "--server", fleet.url,
                        "--token-file", fleet.data / "reader.token")
    assert json.loads(watcher.read_line())["functions"] == []
    fleet.process.stop()
    until(lambda: "Trying again" in watcher.log(), "the watcher to notice")
    fleet.start()
    fleet.watch(TARGETS / "burner", "split", "0.1")
    until(lambda: json.loads(watcher.read_line())["functions"], "samples")
    watcher.terminate()
    watcher.stdout.read()
    assert watcher.finish() == 0
