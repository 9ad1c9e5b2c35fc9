"""How a real CPython dies. Its standard error leads nowhere: nothing is read from there."""

import signal

import pytest
import subject_python
from harness import children_of, flatten, names, tracer_of, until
from runtime_checks import get, line_with
from subject_python import ENV, SOURCES, VERSIONS, interpreter

BUGS = SOURCES / "bugs.py"


def die(fleet, runs):
    """Returns the exit status of each (version, way)."""
    script = "; ".join(f"{interpreter(version)} {BUGS} {way} 2>/dev/null; echo $?" for version, way in runs)
    agent = fleet.watch("sh", "-c", script, env=ENV, hz=19)
    return [int(line) for line in agent.stdout]


def by_title(fleet, count):
    return {row["title"]: fleet.query("crash", row["id"]) for row in fleet.await_crashes(count)}


def test_two_exceptions_give_two_signatures_in_every_version(fleet):
    assert die(fleet, [(version, way) for version in VERSIONS for way in ("key", "payment")]) == [1] * 8
    crashes = by_title(fleet, 8)
    assert [(crash["count"], crash["kind"], crash["services"]) for crash in crashes.values()] == [
        (4, "unhandled-exception", ["bugs"])] * 2
    (key,), (payment,) = ([crash for title, crash in crashes.items() if function in title]
                          for function in ("look_up", "charge_card"))
    thrown = key["latest"]["exception"]
    assert (thrown["type"], thrown["message"], key["latest"]["exit_status"]) == ("KeyError", "größe", 1)
    assert names(thrown["frames"]) == ["look_up", "<lambda>", "<module>"]
    assert (thrown["frames"][0]["file"], thrown["frames"][0]["line"]) == (str(BUGS), line_with(BUGS, "# the KeyError"))
    thrown = payment["latest"]["exception"]
    assert (thrown["type"], thrown["message"]) == ("PaymentError", "carte refusée ✗")
    assert "JSONDecodeError" in str(payment["latest"])


def test_a_recursion_is_one_signature_wherever_it_ends(fleet):
    assert die(fleet, [(version, way) for version in VERSIONS for way in ("ping", "pong")]) == [1] * 8
    ((title, crash),) = by_title(fleet, 8).items()
    assert (crash["kind"], crash["count"]) == ("stack-overflow", 8) and "ping" in title and "pong" in title
    (fold,) = [frame for frame in crash["latest"]["exception"]["frames"] if "repeat" in frame]
    assert fold["repeat"] > 400 and sorted(names(fold["frames"])) == ["ping", "pong"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_fault_in_an_extension_stands_under_its_python_frames(fleet, version):
    assert die(fleet, [(version, "fault-in-thread")]) == [128 + signal.SIGSEGV]
    crash = fleet.only_crash()
    assert crash["title"] == "segfault in ledger_read, called by audit"
    guilty, waiting = (flatten(thread["frames"]) for thread in crash["latest"]["threads"])
    assert [(frame["function"], frame["line"]) for frame in guilty if frame["module"] == "bugs.py"] == [
        ("audit", line_with(BUGS, "# the fault"))]
    assert "in_thread" in names(waiting)


def test_ordinary_ends_are_no_crashes(fleet):
    runs = [(version, way) for version in ("3.10", "3.13") for way in ("survive", "message", "interrupt")]
    assert die(fleet, [*runs, ("3.11", "key")]) == [1, 1, 128 + signal.SIGINT] * 2 + [1]
    assert fleet.only_crash()["count"] == 1


def test_two_bugs_of_a_gunicorn_worker_give_two_signatures(lab, fleet):
    server, url = subject_python.serve(lab)
    fleet.attach(server.pid, hz=19)
    for count, path in enumerate(["read", "write"] * 2, 1):
        until(lambda: get(url) and all(map(tracer_of, children_of(server.pid))), "a traced worker")
        assert get(url + path) is None
        fleet.await_crashes(count)
    crashes = by_title(fleet, 4)
    assert {title: crash["count"] for title, crash in crashes.items()} == {
        f"segfault in ledger_{verb}, called by application": 2 for verb in ("read", "write")}
    for crash in crashes.values():
        assert "SyncWorker.handle" in names(crash["latest"]["threads"][0]["frames"])


def test_workers_with_many_libraries_that_fail_together_are_all_reported(fleet):
    fleet.watch(interpreter("3.11"), SOURCES / "pool.py", 12, env=ENV, hz=19)
    ((title, crash),) = by_title(fleet, 12).items()
    assert "train" in title and crash["count"] == 12
