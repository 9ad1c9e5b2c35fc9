"""Deaths are captured whole, and grouped by the guilty function."""

import os
import resource
import signal

import pytest
from harness import TARGETS, depth, flatten, names, suspend, tracer_of, until

CRASHER = TARGETS / "crasher"
BUILDS = ["crasher", "crasher-nopie", "crasher-lld", "crasher-lld-nopie", "crasher-static", "crasher-unoptimised"]


def crash_all(fleet, commands, **settings):
    """Runs the commands one after another under one agent."""
    script = "; ".join(" ".join(map(str, command)) for command in commands) + "; :"
    state = fleet.lab.new_path("state")
    assert fleet.watch("sh", "-c", script, state=state, **settings).returncode == 0
    assert fleet.drain(state).returncode == 0
    return {crash["title"]: crash["count"] for crash in fleet.crashes()}


@pytest.mark.parametrize("mode, kind, number, guilty", [
    ("checkout", "segfault", signal.SIGSEGV, "write_price"),
    ("reject_order", "abort", signal.SIGABRT, "reject_order"),
    ("divide", "arithmetic", signal.SIGFPE, "divide"),
    ("run_garbage", "illegal-instruction", signal.SIGILL, "run_garbage"),
    ("read_past_file", "bus-error", signal.SIGBUS, "read_past_file"),
    ("call_hook", "segfault", signal.SIGSEGV, "call_hook"),
    ("call_forbidden", "bad-system-call", signal.SIGSYS, "call_forbidden"),
    ("trap", "trap", signal.SIGTRAP, "trap"),
    ("abort_on_alarm", "abort", signal.SIGABRT, "give_up"),
    ("lose_thread", "segfault", signal.SIGSEGV, "write_price"),
])
def test_a_death_has_its_kind_its_guilty_function_and_its_own_status(fleet, mode, kind, number, guilty):
    assert fleet.watch(CRASHER, mode).returncode == 128 + number
    crash = fleet.only_crash()
    assert (crash["title"], crash["kind"], crash["count"]) == (f"{kind} in {guilty}", kind, 1)
    assert crash["latest"]["signal"] == number.name
    (thread,) = crash["latest"]["threads"]
    assert thread["crashed"] and thread["complete"] and "main" in names(thread["frames"])


def test_a_handler_that_passes_a_fault_on_hides_neither_its_kind_nor_its_place(fleet):
    bugs = {"checkout": "segfault in write_price", "call_hook": "segfault in call_hook",
            "call_filter": "segfault in call_filter",
            "overflow 0": "stack-overflow in parse_expression, parse_term, parse_factor"}
    ways = ["raise", "raise-later", "abort"]
    titles = crash_all(fleet, [[CRASHER, "handled", way, bug] for way in ways for bug in bugs])
    assert titles == {title: len(ways) for title in bugs.values()}


def test_no_caller_is_made_up_after_a_return_through_a_smashed_stack(fleet):
    fleet.watch(CRASHER, "smash")
    (thread,) = fleet.only_crash()["latest"]["threads"]
    assert names(thread["frames"]) == ["[unknown]"] and not thread["complete"]


def test_a_thread_that_cannot_be_stopped_is_listed_and_says_so(fleet):
    fleet.watch(CRASHER, "beside_vfork")
    crashed, stuck = fleet.only_crash()["latest"]["threads"]
    assert crashed["complete"] and stuck["frames"] == [] and "could not be stopped" in stuck["cut_reason"]


def test_a_frame_tells_where_it_is(lab, fleet):
    program = TARGETS / "crasher-nopie"
    fleet.watch(program, "checkout")
    crash = fleet.only_crash()["latest"]
    symbols = {line.split()[-1]: line.split()[0] for line in lab.run("nm", program).stdout.splitlines()}
    leaf, caller = crash["threads"][0]["frames"][:2]
    for frame in [leaf, caller]:
        assert int(frame["address"], 16) == int(symbols[frame["function"]], 16) + int(frame["offset"], 16)
    assert int(caller["sp"], 16) == int(leaf["sp"], 16) + 8
    assert crash["fault_address"] == "0x0"


def test_every_thread_is_there_and_the_offending_one_is_first(fleet):
    fleet.watch(CRASHER, "among_threads", *[f"idle-{i}" for i in range(50)])
    crash = fleet.only_crash()
    first, *others = crash["latest"]["threads"]
    assert (first["name"], first["crashed"]) == ("doomed", True)
    assert names(first["frames"])[:3] == ["write_price", "checkout", "doomed_worker"]
    assert len({thread["tid"] for thread in others}) == 52
    assert all(thread["complete"] and "crashed" not in thread for thread in others)
    owners = {"busy": "busy_worker", "crasher": "among_threads", **{f"idle-{i}": "idle_worker" for i in range(50)}}
    assert all(owners.pop(thread["name"]) in names(thread["frames"]) for thread in others)

    text = fleet.text("crash", crash["id"])
    assert text.index('"doomed" (crashed)') < text.index('"busy"')
    assert all(f'{thread["tid"]} "{thread["name"]}"' in text for thread in others)


def test_threads_that_crash_together_are_one_crash(fleet):
    assert crash_all(fleet, [[CRASHER, "all_at_once"]] * 20) == {"segfault in write_price": 20}


def test_a_deep_stack_is_folded_and_reaches_its_root(fleet):
    fleet.watch(CRASHER, "deep", 200000)
    crash = fleet.only_crash()
    frames = crash["latest"]["threads"][0]["frames"]
    assert names(frames)[:4] == ["write_price", "count_down", "deep", "main"] and names(frames)[-1] == "_start"
    assert (frames[1]["repeat"], frames[1]["stack_bytes"]) == (200000, 200000 * 16)
    text = fleet.text("crash", crash["id"])
    assert "last frame repeated 200,000 times" in text and "#200001 deep" in text


def test_a_deep_stack_without_a_cycle_keeps_both_ends_and_counts_the_rest(fleet):
    fleet.watch(CRASHER, "wander", 50000)
    thread = fleet.only_crash()["latest"]["threads"][0]
    stack = names(thread["frames"])
    assert stack[0] == "write_price" and stack.count("[omitted]") == 1 and thread["complete"]
    assert depth(thread["frames"]) == 1 + 50000 + len(stack) - stack.index("wander")


def test_an_overflow_has_one_signature_wherever_the_stack_ends(fleet):
    modes = ["overflow", "overflow_in_thread", "overflow_with_handler"]
    stack_limit = (resource.RLIMIT_STACK, (2 ** 21, resource.getrlimit(resource.RLIMIT_STACK)[1]))
    titles = crash_all(fleet, [[CRASHER, mode, padding] for mode in modes for padding in range(0, 96, 16)],
                       preexec_fn=lambda: resource.setrlimit(*stack_limit))
    assert titles == {"stack-overflow in parse_expression, parse_term, parse_factor": 18}
    thread = fleet.only_crash()["latest"]["threads"][0]
    assert thread["complete"] and len(flatten(thread["frames"])) < 16 and depth(thread["frames"]) > 100000


def test_each_bug_has_one_signature_in_every_build_and_no_two_share_one(fleet):
    bugs = {"checkout": "segfault in write_price", "restock": "segfault in write_stock",
            **{name: f"abort in {name}" for name in ["reject_order", "reject_refund", "reject_coupon"]},
            **{name: f"segfault in {name}" for name in
               ["measure_name", "measure_address", "call_hook", "call_filter"]}}
    titles = crash_all(fleet, [[TARGETS / build, mode] for mode in bugs for build in BUILDS * 2])
    assert titles == {title: 2 * len(BUILDS) for title in bugs.values()}
    assert len(fleet.crashes()) == len(bugs)


@pytest.mark.parametrize("build", ["crasher", "crasher-static"])
def test_stripped_bugs_stay_apart_and_each_stays_one(lab, fleet, build):
    program = lab.copy(build, "app")
    lab.run("strip", program, check=True)
    modes = ["checkout", "restock", "reject_order", "reject_coupon", "measure_name", "measure_address"]
    titles = crash_all(fleet, [[program, mode] for mode in modes * 2])
    assert all(" in app+0x" in title for title in titles)
    assert [crash["count"] for crash in fleet.crashes()] == [2] * len(modes)


def test_the_explanation_says_what_was_skipped_and_what_was_used(fleet):
    fleet.watch(CRASHER, "reject_order")
    explanation = fleet.only_crash()["explanation"]
    assert "abort is skipped as part of the C library." in explanation
    assert explanation[-1] == "Grouped by the kind of death (abort) and reject_order, called by main."


def test_an_uncaught_cpp_exception_blames_its_thrower(fleet):
    fleet.watch(TARGETS / "shop", "throw")
    assert fleet.only_crash()["title"] == "unhandled-exception std::invalid_argument in shop::reserve"


def test_the_crash_after_a_fork_and_an_exec_names_the_last_program(fleet):
    fleet.watch(TARGETS / "burner", "launch", "0.01", CRASHER, "restock")
    crash = fleet.only_crash()
    assert (crash["title"], crash["latest"]["program"]) == ("segfault in write_stock", "crasher")


def test_a_run_of_crashes_is_counted_exactly(fleet):
    assert crash_all(fleet, [[CRASHER, "children", 150]]) == {"segfault in write_price": 150}


@pytest.mark.parametrize("mode", ["checkout", "among_threads", "reject_order", "trap"])
def test_the_first_process_of_a_pid_namespace_still_dies_and_is_captured_once(lab, fleet, mode):
    command = ["unshare", "--pid", "--fork", CRASHER, mode]
    untraced = lab.run(*command).returncode
    assert fleet.watch(*command).returncode == (128 - untraced if untraced < 0 else untraced)
    # unshare passes its child's signal on by dying of it.
    (crash,) = fleet.crashes("--service", "crasher")
    assert crash["count"] == 1 and crash["title"].split()[-1] in ("write_price", "reject_order", "trap")


def test_a_handled_or_ignored_signal_is_no_crash(fleet):
    agent = fleet.watch(CRASHER, "survive")
    assert (agent.returncode, agent.read_line()) == (0, "survived")
    assert fleet.crashes() == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGKILL])
def test_being_asked_or_made_to_end_is_no_crash(lab, fleet, number):
    target = lab.start(TARGETS / "burner", "split", preexec_fn=lambda: [
        signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGQUIT)])
    agent = fleet.attach(target.pid)
    target.send_signal(number)
    assert (target.finish(), agent.finish()) == (-number, 0)
    assert fleet.crashes() == []


def test_a_crash_while_the_agent_stands_still_is_neither_held_nor_lost(lab, fleet):
    program = lab.copy("crasher", "app")
    target = lab.start("sh", "-c", 'read -r line; exec "$0" among_threads idle', program)
    agent = fleet.attach(target.pid)
    suspend(agent.pid)
    target.send_line()
    assert target.finish() == -signal.SIGSEGV
    program.unlink()
    agent.send_signal(signal.SIGCONT)
    crash = fleet.only_crash()
    assert (crash["title"], len(crash["latest"]["threads"])) == ("segfault in write_price", 4)


def test_crashes_off_leaves_the_process_untraced(lab, fleet):
    target = lab.start(TARGETS / "burner", "split")
    agent = fleet.agent("--pid", target.pid, "--crashes", "off")
    fleet.await_samples(10)
    assert not tracer_of(target.pid)
    target.send_signal(signal.SIGSEGV)
    assert agent.finish() == 0 and fleet.crashes() == []


def test_hostile_thread_names_spoil_nothing(fleet):
    raw = [b"\xff", "é".encode()[:1], b"a\nb", b"\x1b[2J", b"a) b ("]
    fleet.watch(CRASHER, "among_threads", *map(os.fsdecode, raw))
    crash = fleet.only_crash()
    assert sorted(thread["name"] for thread in crash["latest"]["threads"]) == sorted(
        ["\ufffd", "\ufffd", "a\nb", "\x1b[2J", "a) b (", "busy", "doomed", "crasher"])
    text = fleet.text("crash", crash["id"])
    assert "\x1b" not in text and r"\x1b[2J" in text and r"a\x0ab" in text


def test_a_new_tracer_takes_over_from_one_that_died(lab, fleet):
    target = lab.start(CRASHER, "checkout", env={"WAIT": "1"})
    fleet.attach(target.pid)
    first = tracer_of(target.pid)
    os.kill(first, signal.SIGKILL)
    until(lambda: tracer_of(target.pid) not in (0, first), "another tracer")
    target.send_line()
    assert fleet.only_crash()["title"] == "segfault in write_price"


def test_a_process_is_traced_once_another_tracer_has_let_go(lab, fleet):
    target = lab.start(CRASHER, "checkout", env={"WAIT": "1"})
    first = fleet.attach(target.pid)
    second = fleet.agent("--pid", target.pid)
    until(lambda: "already traced" in second.log(), "the refusal")
    first.stop()
    until(lambda: tracer_of(target.pid), "the second tracer")
    target.send_line()
    assert fleet.only_crash()["count"] == 1
