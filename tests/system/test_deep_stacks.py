"""A sample holds as much of its stack as that needs, and one that is still too deep counts as cut."""

import pytest
from harness import TARGETS, cpu_seconds, names, require, until


def sample(lab, fleet, kibibytes, whose, *options, until_one=bool):
    target = lab.start(TARGETS / "burner", "buried", kibibytes, whose)
    until(lambda: cpu_seconds(target.pid) >= 0.05, "the target to warm up")
    agent = fleet.agent("--pid", target.pid, "--crashes", "off", *options, hz=499)
    fleet.await_samples(100)
    require("window_fixed" not in agent.log(), "needs Linux 6.0 with BTF")
    until(lambda: any(map(until_one, fleet.stacks())), "the stack")
    agent.stop()
    return fleet.stacks()


def rounds(stack):
    return sum(frame.get("repeat", 0) for frame in stack["frames"])


@pytest.mark.parametrize("kibibytes, whose, options", [
    (110, "first", ()), (110, "thread", ()), (400, "thread", ("--stack-size", "512K"))])
def test_a_threads_own_stack_is_whole_from_the_first_sample(lab, fleet, kibibytes, whose, options):
    for stack in sample(lab, fleet, kibibytes, whose, *options):
        assert stack["complete"] and "start_sinking" in names(stack["frames"]) and rounds(stack) == kibibytes
    assert fleet.coverage()["truncated"] == 0


def test_a_coroutines_window_grows_once_it_has_cut_a_stack(lab, fleet):
    stacks = sample(lab, fleet, 100, "coroutine", until_one=lambda stack: "start_sinking" in names(stack["frames"]))
    deep = [stack for stack in stacks if "start_sinking" in names(stack["frames"])]
    assert all(rounds(stack) == 100 for stack in deep)
    early = [stack for stack in stacks if stack not in deep]
    assert early and all("outside the memory that was copied" in stack["cut_reason"] for stack in early)


@pytest.mark.parametrize("whose, options, window", [
    ("first", (), 120), ("thread", (), 120), ("first", ("--stack-size", "8K"), 8), ("first", ("--no-bpf",), 32),
    ("first", ("--no-bpf", "--stack-size", "1M"), 63)])
def test_a_stack_beyond_the_largest_window_is_counted_as_cut(lab, fleet, whose, options, window):
    stacks = sample(lab, fleet, 200, whose, *options, until_one=lambda stack: rounds(stack) > 0.85 * window)
    for stack in stacks:
        assert "outside the memory that was copied" in stack["cut_reason"]
        assert names(stack["frames"])[-1] == "sink_by" and rounds(stack) <= window + 1
    assert fleet.coverage()["truncated"] == fleet.coverage()["samples"]
