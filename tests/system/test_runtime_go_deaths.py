"""Deaths of real Go programs, from Debian's compiler and from conda-forge's."""

import signal

import pytest
import subject_go
from harness import depth, flatten, names, tracer_of, until
from runtime_checks import get, line_with
from sitting import threads_of
from subject_go import COMPILERS, SOURCES, program

each_compiler = pytest.mark.parametrize("compiler", COMPILERS)
each_ending = pytest.mark.parametrize("traceback", ["single", "crash"])


def watched_server(lab, fleet, compiler, traceback="single", state=None):
    agent = fleet.agent("--", program("server", compiler), env={"GOTRACEBACK": traceback}, state=state, hz=19)
    return agent, f"http://127.0.0.1:{int(agent.read_line())}/"


def kill_server(lab, fleet, compiler, bug, traceback="single"):
    state = lab.new_path("state")
    agent, url = watched_server(lab, fleet, compiler, traceback, state)
    get(f"{url}outside?{bug}")
    assert agent.finish() == (2 if traceback == "single" else 128 + signal.SIGABRT)
    assert fleet.drain(state).returncode == 0


def offender(crash):
    return crash["latest"]["threads"][0]["frames"]


def test_two_bugs_give_two_signatures_whatever_the_compiler_and_the_ending(lab, fleet):
    for compiler in COMPILERS:
        for traceback in ("single", "crash"):
            for bug in ("nil", "error"):
                kill_server(lab, fleet, compiler, bug, traceback)
    found = {crash["title"]: crash for crash in fleet.await_crashes(8)}
    assert {title: crash["count"] for title, crash in found.items()} == {
        "panic in main.(*basket).count": 4, "panic in main.refund": 4}
    crash = fleet.query("crash", found["panic in main.(*basket).count"]["id"])
    assert crash["latest"]["message"] == "runtime error: invalid memory address or nil pointer dereference"
    (guilty,) = [frame for frame in flatten(offender(crash)) if frame["function"] == "main.(*basket).count"]
    assert guilty["line"] == line_with(SOURCES / "server/main.go", "through nil")
    assert names(offender(crash))[-1] == "runtime.goexit"


@each_compiler
def test_each_way_to_die_has_its_kind_its_message_and_the_users_function(lab, fleet, compiler):
    for bug in ("library", "number", "value", "again", "overflow"):
        kill_server(lab, fleet, compiler, bug)
    fleet.watch(program("stuck", compiler))
    fleet.watch(program("mixed", compiler), "unlock")
    crashes = [fleet.query("crash", crash["id"]) for crash in fleet.await_crashes(7)]
    found = {crash["latest"]["message"]: crash for crash in crashes}
    assert {message: crash["title"] for message, crash in found.items()} == {
        "strings: negative Repeat count": "panic in main.padReceipt",
        "-7": "panic in main.failWithNumber",
        "a value of the type main.basket": "panic in main.failWithValue",
        "while cleaning up; during the panic: order 1 is unknown": "panic in main.cleanUp",
        "stack overflow": "stack-overflow in main.walkBranch, main.walkTree",
        "all goroutines are asleep - deadlock!": "fatal-error deadlock in main.awaitOrder",
        "sync: unlock of unlocked mutex": "fatal-error in main.unlockTwice"}
    frames = offender(found["stack overflow"])
    assert len(flatten(frames)) < 20 and depth(frames) > 10000


@each_compiler
def test_concurrent_map_writes_are_a_fatal_error(lab, fleet, compiler):
    kill_server(lab, fleet, compiler, "map")
    crash = fleet.only_crash()
    assert (crash["title"], crash["latest"]["message"]) == ("fatal-error in main.fillCache", "concurrent map writes")


@each_compiler
@each_ending
def test_a_fault_or_an_abort_in_c_is_blamed_on_c_and_its_caller(lab, fleet, compiler, traceback):
    for job in ("fault", "abort"):
        fleet.watch(program("mixed", compiler), job, env={"GOTRACEBACK": traceback})
    found = {crash["title"]: fleet.query("crash", crash["id"]) for crash in fleet.await_crashes(2)}
    assert set(found) == {"segfault in c_store, called by main.storeRecord",
                          "abort in c_give_up, called by main.giveUp"}
    assert {names(offender(crash))[-1] for crash in found.values()} == {"runtime.goexit"}


@each_compiler
def test_a_recovered_panic_an_exit_and_sigquit_are_no_crashes_but_a_sent_abort_is(lab, fleet, compiler):
    agent, url = watched_server(lab, fleet, compiler)
    for bug in ("nil", "error"):
        assert get(f"{url}inside?{bug}") is None and get(url)
    get(f"{url}inside?exit")
    assert agent.finish() == 2
    for number in (signal.SIGQUIT, signal.SIGABRT):
        server, _ = subject_go.serve(lab, compiler)
        agent = fleet.attach(server.pid, hz=19)
        until(lambda: all(map(tracer_of, threads_of(server.pid))), "each thread to be traced")
        server.send_signal(number)
        assert server.finish() == 2 and agent.finish() == 0
    assert fleet.only_crash()["title"].startswith(f"SIGABRT sent to server-{compiler} by another process")
