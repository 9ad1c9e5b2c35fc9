"""C++ throws are counted by type and site, and the process never notices."""

import signal

import pytest
from harness import TARGETS, names, suspend, tracer_of, until

MIXED = {("shop::OutOfStock", "shop::reserve"): 300, ("shop::OutOfStock", "shop::restock"): 40,
         ("shop::Declined", "shop::charge"): 20, ("std::out_of_range", "shop::look_up"): 10}


def ask(fleet):
    return fleet.query("exceptions", "--limit", "0")


def site_of(row):
    return next(name.split("(")[0] for name in names(row["frames"]) if "shop::" in name)


def counts(answer):
    return {(row["type"], site_of(row)): row["count"] for row in answer["exceptions"] if row["type"] != "int"}


def start_counted(lab, fleet, *command, options=()):
    """The program waits for a line, and its throws are being counted."""
    target = lab.start(*command, env={"WAIT": "1"})

    def probe():
        target.stdin.write("p")
        target.stdin.flush()
        return sum(row["count"] for row in ask(fleet)["exceptions"]) > before
    before = sum(row["count"] for row in ask(fleet)["exceptions"])
    assert target.read_line() == "ready"
    agent = fleet.agent("--pid", target.pid, "--exceptions", "--crashes", "off", *options)
    until(probe, "the first throw to be counted")
    assert not tracer_of(target.pid)
    return target, agent


@pytest.mark.parametrize("build", ["thrower", "thrower-lld", "thrower-static", "thrower-32"])
def test_throws_are_counted_exactly_across_threads_and_forks(lab, fleet, build):
    target, agent = start_counted(lab, fleet, TARGETS / build, "mixed")
    target.send_line()
    assert (target.finish(), agent.finish()) == (0, 0)
    answer = ask(fleet)
    assert counts(answer) == MIXED and answer["uncounted"] == 0


def test_hosts_merge_and_a_site_shows_its_whole_stack(lab, fleet):
    for host in ["web-1", "web-2"]:
        target, agent = start_counted(lab, fleet, TARGETS / "thrower", "storm", 10 ** 9, options=("--host-name", host))
        target.send_line()

        def whole():
            rows = fleet.query("exceptions", "--host", host)["exceptions"]
            return [row for row in rows if row["type"] == "shop::OutOfStock" and "main" in names(row["frames"])]
        until(whole, "a whole stack")
        target.kill()
        agent.finish()
    first = ask(fleet)["exceptions"][0]
    assert (first["type"], site_of(first), first["hosts"]) == ("shop::OutOfStock", "shop::reserve", 2)


def test_a_storm_is_counted_or_the_count_says_what_it_lacks(lab, fleet):
    target, agent = start_counted(lab, fleet, TARGETS / "thrower", "storm", 20000)
    suspend(agent.pid)
    target.send_line()
    assert target.read_line() == "done"
    agent.send_signal(signal.SIGCONT)
    target.send_line()
    assert (target.finish(), agent.finish()) == (0, 0)
    answer = ask(fleet)
    assert 0 < answer["uncounted"] == 20000 - counts(answer)["shop::OutOfStock", "shop::reserve"]
    assert answer["exceptions"][0]["lower_bound"] and "lower bound" in fleet.text("exceptions")


def test_a_program_that_throws_from_its_start_is_a_lower_bound(fleet):
    assert fleet.watch(TARGETS / "thrower", "mixed", options=["--exceptions"]).returncode == 0
    answer = ask(fleet)
    assert answer["late_processes"] >= 1 and all(count <= MIXED[site] for site, count in counts(answer).items())


def test_a_reload_makes_the_counts_a_lower_bound(lab, fleet):
    target, agent = start_counted(lab, fleet, TARGETS / "thrower", "mixed")
    assert ask(fleet)["late_processes"] == 0
    agent.send_signal(signal.SIGHUP)
    until(lambda: ask(fleet)["late_processes"], "the gap to be told")


def test_a_second_copy_of_the_library_makes_the_counts_a_lower_bound(lab, fleet):
    start_counted(lab, fleet, "env", f"LD_PRELOAD={TARGETS}/libthrower-private.so", TARGETS / "thrower", "mixed")
    until(lambda: ask(fleet)["exceptions"][0]["lower_bound"], "the gap to be told")


def test_the_process_outlives_an_agent_that_is_killed(lab, fleet):
    target, agent = start_counted(lab, fleet, TARGETS / "thrower", "mixed")
    agent.kill()
    agent.finish()
    target.send_line()
    assert target.finish() == 0


@pytest.mark.parametrize("options", [[], ["--exceptions", "--no-exceptions"]])
def test_nothing_is_counted_unless_asked(fleet, options):
    fleet.watch(TARGETS / "thrower", "mixed", options=options)
    answer = ask(fleet)
    assert (answer["exceptions"], answer["late_processes"]) == ([], 0)
