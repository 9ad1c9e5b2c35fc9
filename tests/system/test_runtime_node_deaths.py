"""How a real node dies. Its standard error is a pipe or a file alike: nothing is read from there."""

import shutil

import pytest
from harness import await_tripwire, flatten, names
from subject_node import NAMING, NODE, SOURCES, forget_map_at_close, start
from test_runtime_node import line_with


def die(fleet, way, *arguments, options="", node=NODE):
    """Returns the exit status."""
    # The map is named for a PID that only the process knows.
    cleanup = ["sh", "-c", 'echo $$ && exec "$@" 2>/dev/null', "sh"]
    agent = fleet.watch(*cleanup, node, "--max-old-space-size=16", SOURCES / "bugs.js", way, *arguments,
                        env={"NODE_OPTIONS": options}, hz=19)
    forget_map_at_close(fleet.lab, int(agent.read_line()))
    return agent.returncode


def test_two_bugs_give_two_signatures_whatever_the_tier_the_flags_and_the_build(fleet):
    for way in ("type", "rejection"):
        assert die(fleet, way) == 1
        assert die(fleet, way, "hot", options=NAMING, node=shutil.which("node") or NODE) == 1
    crashes = {crash["latest"]["exception"]["type"]: crash
               for crash in (fleet.query("crash", row["id"]) for row in fleet.await_crashes(4))}
    assert [(crash["count"], crash["kind"], crash["services"]) for crash in crashes.values()] == [
        (2, "unhandled-exception", ["shop-front"])] * 2
    assert "Cart.total" in crashes["TypeError"]["title"] and "chargeCard" in crashes["PaymentError"]["title"]

    thrown = crashes["TypeError"]["latest"]["exception"]
    assert thrown["message"] == "Cannot read properties of undefined (reading 'length')"
    assert [thrown["frames"][0][key] for key in ("function", "runtime", "file", "line")] == [
        "Cart.total", "node", str(SOURCES / "bugs.js"), line_with("bugs.js", "// the TypeError")]
    thrown = crashes["PaymentError"]["latest"]["exception"]
    assert thrown["message"].startswith("carte refusée ✗\n") and names(thrown["frames"])[0] == "chargeCard"
    assert "no funds" in str(crashes["PaymentError"]["latest"])


def test_an_overflow_is_one_signature_for_its_cycle(fleet):
    assert (die(fleet, "overflow"), die(fleet, "overflow", "hot")) == (1, 1)
    (crash,) = fleet.await_crashes(2)
    assert crash["kind"] == "stack-overflow" and "climb" in crash["title"] and "descend" in crash["title"]


@pytest.mark.parametrize("way, thrown, function", [("text", ["string", "just text"], "throwText"),
                                                   ("worker", ["SyntaxError", "in a worker"], "failInWorker")])
def test_a_value_that_is_no_error_and_a_workers_error_have_their_place(fleet, way, thrown, function):
    assert die(fleet, way) == 1
    crash = fleet.only_crash()
    assert [crash["latest"]["exception"][key] for key in ("type", "message")] == thrown
    assert function in crash["title"]


def test_a_full_heap_names_the_function_with_or_without_the_flags(fleet):
    assert (die(fleet, "memory"), die(fleet, "memory", options=NAMING)) == (134, 134)
    (crash,) = fleet.await_crashes(2)
    assert crash["kind"] == "out-of-memory"
    frames = flatten(fleet.query("crash", crash["id"])["latest"]["threads"][0]["frames"])
    own = next(frame for frame in frames if frame["runtime"] == "node")
    assert (own["function"], own["line"]) == ("hoard", line_with("bugs.js", "function hoard"))
    assert frames[-1]["function"] == "_start"


def test_an_exit_and_a_handled_exception_are_no_crash(fleet):
    assert [die(fleet, way) for way in ("exit", "handled", "survived", "text")] == [1] * 4
    assert "throwText" in fleet.only_crash()["title"]


def test_a_process_that_ran_before_the_agent_is_seen_to_die(lab, fleet):
    process = start(lab, "bugs.js", "type", "wait", options="")
    assert process.read_line() == "ready"
    fleet.attach(process.pid)
    await_tripwire(process.pid)
    process.send_line()
    assert process.finish() == 1 and "Debugger" not in process.log()
    assert "Cart.total" in fleet.only_crash()["title"]
