"""Stacks and deaths of real Rust programs. Nothing is read from their standard error."""

import re

import pytest
from harness import await_tripwire, flatten, names, until
from subject_rust import ABORT, LINES, SOURCES, STRIPPED, V0, program, serve

MESSAGES = {
    "index": "index out of bounds: the len is 2 but the index is 5",
    "expect": "carte refusée: ParseIntError { kind: InvalidDigit }",
    "literal": "the books do not balance",
}


def die(fleet, way, *options):
    """Returns the exit status."""
    return fleet.watch("sh", "-c", 'exec "$@" 2>/dev/null', "sh", program("bugs", *options), way, hz=19,
                       env={"RUST_BACKTRACE": "0"}).returncode


def latest(fleet, count):
    return {row["title"]: {**fleet.query("crash", row["id"])["latest"], "count": row["count"]}
            for row in fleet.await_crashes(count)}


def message(way):
    lines = (SOURCES / "bugs.rs").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if text.endswith(f"// the {way}"))
    return rf"panicked at bugs.rs:{line}:\d+: {re.escape(MESSAGES[way])}"


@pytest.mark.parametrize("options", [[], [V0, ABORT]], ids=["legacy", "v0-without-unwind-information"])
def test_a_server_has_its_known_split_whole_stacks_and_plain_names(lab, fleet, options):
    server, url = serve(lab, *options)
    lab.start("wrk", "-t1", "-c2", "-d300", url)
    agent = fleet.attach(server.pid)
    fleet.await_samples(2500)
    agent.stop()
    stacks = fleet.stacks()

    def count(condition):
        return sum(stack["samples"] for stack in stacks if condition(stack))
    assert count(lambda stack: stack["complete"]) >= 0.99 * count(bool)
    heavy, light = (count(lambda stack: name in names(stack["frames"]))
                    for name in ("server::Basket::price", "server::render"))
    assert heavy + light > 0.8 * count(bool) and abs(100 * heavy / (heavy + light) - 75) <= 2
    assert not [name for stack in stacks for name in names(stack["frames"]) if re.search(r"^_[RZ]|[0-9a-f]{16}", name)]


@pytest.mark.parametrize("options, status, ending", [([], 101, [101, None]), ([ABORT], 134, [None, "SIGABRT"])],
                         ids=["unwind", "abort"])
def test_each_panic_has_one_signature_in_both_manglings_with_its_message_and_place(fleet, options, status, ending):
    for build in ([], [V0, LINES]):
        assert [die(fleet, way, *options, *build) for way in MESSAGES] == [status] * 3
    crashes = latest(fleet, 6)
    assert len(crashes) == 3, list(crashes)
    for way, function in zip(MESSAGES, ["Cart::item", "charge", "close_books"]):
        crash = crashes[f"panic in bugs::{function}"]
        assert [crash["count"], crash.get("exit_status"), crash.get("signal")] == [2, *ending]
        assert re.fullmatch(message(way), crash["message"]) and crash["threads"][0]["complete"]


@pytest.mark.parametrize("options", [[], [ABORT]], ids=["unwind", "abort"])
def test_a_stripped_program_tells_its_panics_too(fleet, options):
    for way in ("index", "expect", "index"):
        die(fleet, way, STRIPPED, *options)
    crashes = sorted((fleet.query("crash", row["id"]) for row in fleet.await_crashes(3)), key=lambda row: row["count"])
    assert [(crash["kind"], crash["count"]) for crash in crashes] == [("panic", 1), ("panic", 2)]
    for way, crash in zip(["expect", "index"], crashes):
        assert re.fullmatch(message(way), crash["latest"]["message"])


def test_a_panic_that_is_survived_and_a_chosen_status_are_no_crash(fleet):
    assert [die(fleet, way) for way in ("caught", "caught-and-exit", "thread", "exit")] == [0, 101, 101, 101]
    assert die(fleet, "after-one") == 101
    assert fleet.only_crash()["title"] == "panic in bugs::Cart::item"


def test_a_program_that_panics_all_the_time_is_not_held_each_time_and_its_death_is_still_seen(fleet):
    assert die(fleet, "after-many") == 101
    crash = fleet.only_crash()
    assert crash["title"] == "panic in bugs::Cart::item" and "could not be held" in str(crash["latest"]["notes"])


def test_an_overflow_a_fault_and_an_abort_are_no_panic(fleet):
    assert [die(fleet, way, V0, LINES) for way in ("overflow", "scribble", "abort")] == [134, 139, 134]
    assert die(fleet, "overflow-in-thread") == 134
    crashes = latest(fleet, 4)
    assert {title: crash["count"] for title, crash in crashes.items()} == {
        "stack-overflow in bugs::climb, bugs::descend": 2, "segfault in bugs::scribble": 1, "abort in bugs::main": 1}
    assert "write_volatile" in flatten(crashes["segfault in bugs::scribble"]["threads"][0]["frames"])[0]["function"]


def test_a_process_that_a_match_finds_is_seen_to_die_and_alerts(lab):
    hook = lab.webhook()
    fleet = lab.aggregator("--webhook", hook.url)
    path = lab.copy(program("bugs"))
    process = lab.start(path, "wait")
    fleet.agent("--match", path.name)
    await_tripwire(process.pid)
    process.send_line()
    assert process.finish() == 101
    assert until(lambda: hook.calls, "an alert")[0]["data"]["title"] == "panic in bugs::close_books"
    assert re.search(r"^Exit +status 101$", fleet.text("crash", fleet.only_crash()["id"]), re.M)
