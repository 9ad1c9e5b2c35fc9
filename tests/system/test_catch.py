"""`catch` reports the moment of one event, and the process goes on as it would have."""

import os
import pty
import shutil
import signal
import sys

import pytest
from catching import OUT_OF_STOCK, Catch, Quarry, breakpoints_of, stack
from harness import BIN, TARGETS, children_of, flatten, status_field, tracer_of, until

PROGRAMS = ["quarry", "quarry-32", "quarry-static"]


@pytest.mark.parametrize("program, word", zip(PROGRAMS, ["SIGSEGV", "segv", "11"]))
def test_a_fault_is_reported_before_its_handler_which_then_runs(lab, program, word):
    quarry = Quarry(lab, program)
    quarry.do("handle", signal.SIGSEGV)
    catch = Catch(lab, "--on", word, quarry.pid)
    assert quarry.do("fault", signal.SIGSEGV)["received"] == 1
    hit = catch.hit()
    assert (hit["kind"], hit["signal"], int(hit["fault_address"], 16)) == ("segfault", "SIGSEGV", 0x40)
    assert hit["pid"] == hit["threads"][0]["tid"] == quarry.pid and hit["threads"][0]["crashed"]
    assert stack(hit)[0] == "fault" and "main" in stack(hit)
    assert "stand_by" in stack(hit, 1)
    assert quarry.is_free()


@pytest.mark.parametrize("verb, number", [("fault", signal.SIGSEGV), ("thread abort", signal.SIGABRT)])
def test_a_fatal_signal_still_kills(lab, verb, number):
    quarry = Quarry(lab)
    catch = Catch(lab, "--on", number.name, quarry.pid)
    quarry.tell(verb)
    assert catch.hit()["signal"] == number.name
    assert quarry.process.finish() == -number


def test_other_signals_pass_and_the_caught_one_keeps_its_siginfo(lab):
    quarry, wanted = Quarry(lab), signal.SIGRTMIN + 2
    for number in signal.SIGUSR1, signal.SIGURG, wanted:
        quarry.do("handle", number)
    catch = Catch(lab, "--on", "rtmin+2", "--on", "NeverThrown", "--count", 2, quarry.pid)
    for number in signal.SIGUSR1, signal.SIGURG:
        quarry.process.send_signal(number)
        quarry.await_signals(number, 1)
    for value in 41, 42:
        sender = lab.start("/bin/kill", "-s", wanted, "-q", value, quarry.pid)
        assert sender.finish() == 0
    assert [(hit["signal"], hit["sent_by_another_process"]) for hit in catch.hits()] == [("SIGRTMIN+2", True)] * 2
    seen = quarry.await_signals(wanted, 2)
    assert (seen["received"], seen["code"], seen["sender"], seen["value"]) == (2, -1, sender.pid, 42)


@pytest.mark.parametrize("program, place", [("quarry", ""), ("quarry", "thread "), ("quarry-32", "")])
def test_a_stack_overflow_is_told_from_other_faults(lab, program, place):
    quarry = Quarry(lab, program)
    quarry.do("handle", signal.SIGSEGV)
    catch = Catch(lab, "--on", "stack-overflow", quarry.pid)
    quarry.do("fault")
    quarry.tell(place + "overflow")
    hit = catch.hit()
    assert hit["kind"] == "stack-overflow"
    assert any(frame.get("repeat", 0) > 1000 for frame in hit["threads"][0]["frames"])
    # Only the first thread has a stack for the handler.
    assert quarry.process.finish() == -signal.SIGSEGV if place else quarry.answer()


@pytest.mark.parametrize("program", PROGRAMS)
def test_an_exception_is_caught_by_its_type_at_the_throw(lab, program):
    quarry = Quarry(lab, program)
    catch = Catch(lab, "--on", "std::*", "--on", "shop::Out*", "--count", 3, quarry.pid)
    quarry.do("browse", 200)
    for verb in "order", "thread order", "fork order":
        quarry.do(verb)
    hits = catch.hits()
    for hit in hits:
        assert (hit["kind"], hit["exception"]) == ("exception", {"type": OUT_OF_STOCK, "message": "no more teapots"})
        assert stack(hit)[:2] == ["__cxa_throw", "shop::reserve"] and "order" in stack(hit)
        assert int(flatten(hit["threads"][0]["frames"])[0].get("offset", "0"), 16) == 0
        assert not hit.get("signal") and not hit["notes"]
    assert [(hit["pid"] == quarry.pid, hit["threads"][0]["tid"] == hit["pid"]) for hit in hits] == [
        (True, True), (True, False), (False, True)]
    assert quarry.do("count")["handled"] == 2 and quarry.is_free()


@pytest.mark.parametrize("program, verb", [("quarry", "exec order"), ("quarry", "thread exec order"),
                                           ("quarry-32", "exec order"), ("quarry-static", "exec order")])
def test_a_throw_is_caught_at_once_after_an_exec(lab, program, verb):
    quarry = Quarry(lab, program)
    catch = Catch(lab, "--on", OUT_OF_STOCK, quarry.pid)
    quarry.tell(verb)
    assert catch.hit()["exception"]["message"] == "no more teapots"
    assert quarry.process.read_line() == "ready"


def test_a_library_that_is_loaded_later_is_watched(lab):
    script = ("import ctypes; print(flush=True); input(); library = ctypes.CDLL('libstdc++.so.6'); input();"
              "library._ZSt20__throw_length_errorPKc(b'too long')")
    python = lab.start(sys.executable, "-c", script)
    python.read_line()
    catch = Catch(lab, "--on", "std::length_error", python.pid)
    assert "loaded nothing yet" in catch.log()
    python.send_line()
    tracer = tracer_of(python.pid)
    until(lambda: breakpoints_of(tracer) and status_field(tracer, "State") == "S", "the breakpoint")
    python.send_line()
    assert catch.hit()["exception"] == {"type": "std::length_error", "message": "too long"}
    assert python.finish() == -signal.SIGABRT


@pytest.mark.parametrize("program, setup, verb", [
    ("quarry", [], "deaf order"),
    ("quarry-32", [("block", 0)], "order"),
    ("quarry", [("handle", signal.SIGURG), ("handle", signal.SIGWINCH)], "order"),
], ids=["new thread", "blocking", "catching"])
def test_a_thread_that_cannot_be_stopped_at_a_throw_is_sampled_there(lab, program, setup, verb):
    quarry = Quarry(lab, program)
    for step in setup:
        quarry.do(*step)
    catch = Catch(lab, "--on", OUT_OF_STOCK, quarry.pid)
    assert quarry.do(verb)["handled"] == 1
    hit = catch.hit()
    assert hit["exception"]["type"] == OUT_OF_STOCK and not hit["exception"]["message"]
    assert stack(hit)[:2] == ["__cxa_throw", "shop::reserve"] and "order" in stack(hit)
    assert "from a sample" in " ".join(hit["notes"])
    assert [quarry.do("count", number)["received"] for number in (signal.SIGURG, signal.SIGWINCH)] == [0, 0]


def test_throws_that_went_unread_are_counted(lab):
    quarry = Quarry(lab)
    quarry.do("block")
    catch = Catch(lab, "--on", OUT_OF_STOCK, quarry.pid)
    tracer = tracer_of(quarry.pid)
    os.kill(tracer, signal.SIGSTOP)
    quarry.do("browse", 200)
    os.kill(tracer, signal.SIGCONT)
    quarry.tell("exit")
    assert "throws could not be read in time" in catch.failure()


def test_each_way_to_end_without_a_hit_says_so(lab):
    quarry = Quarry(lab)
    assert "timeout of 20ms" in Catch(lab, "--on", "segv", "--timeout", "20ms", quarry.pid).failure()
    catch = Catch(lab, "--on", "*", quarry.pid)
    catch.process.send_signal(signal.SIGINT)
    assert "cancelled" in catch.failure() and quarry.is_free()
    catch = Catch(lab, "--on", "segv", quarry.pid)
    quarry.tell("exit", 7)
    assert f"process {quarry.pid} exited with status 7" in catch.failure()
    assert quarry.process.finish() == 7


def test_fewer_hits_than_were_asked_for_are_still_a_success(lab):
    quarry = Quarry(lab)
    catch = Catch(lab, "--on", OUT_OF_STOCK, "--count", 5, quarry.pid)
    quarry.do("order")
    quarry.process.terminate()
    assert len(catch.hits()) == 1 and "killed by SIGTERM" in catch.log()


@pytest.mark.parametrize("word, complaint", [
    ("SIGKILL", "cannot be caught"), ("9", "cannot be caught"), ("SIGSEGF", "is SIGSEGV meant"),
    ("sigabort", "is SIGABRT meant"), ("stack-overlfow", "is stack-overflow meant"), ("0", "neither"),
    ("65", "neither"), ("SIGRTMIN+99", "neither")])
def test_what_cannot_be_caught_is_refused(lab, word, complaint):
    result = lab.run(BIN / "fleetstack", "catch", "--on", word, "--", "touch", "ran")
    assert result.returncode == 2 and complaint in result.stderr and "fix:" in result.stderr
    assert not (lab.dir / "ran").exists()


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_command_is_watched_from_its_start_and_runs_on(lab, program):
    catch = Catch(lab, "--on", OUT_OF_STOCK, "--", "env", TARGETS / program, "order")
    assert catch.hit()["exception"]["message"] == "no more teapots"
    catch.process.send_line("0 order")
    until(lambda: '"handled": 2' in catch.log(), "the command to answer")


def test_a_command_inherits_what_it_would_from_the_caller(lab):
    # posix_spawn has the C library's own two signals ignored.
    script = r"sed -n '/^SigBlk/p; s/^SigIgn.*\(.\{7\}\)$/\1/p' /proc/self/status; ls /proc/self/fd; ulimit -n; exit 3"
    result = lab.run(BIN / "fleetstack", "catch", "--on", "segv", "--", "sh", "-c", script)
    assert result.stdout == lab.run("sh", "-c", script).stdout
    assert result.returncode == 1 and "exited with status 3" in result.stderr
    result = lab.run(BIN / "fleetstack", "catch", "--on", "segv", "--", "no-such-program")
    assert result.returncode == 1 and "run no-such-program: No such file" in result.stderr


@pytest.mark.parametrize("options", [[], ["--hold"]], ids=["in our group", "in its own session"])
def test_ctrl_c_reaches_a_command_once(lab, options):
    keyboard, terminal = pty.openpty()
    take_terminal = f"import fcntl, os, sys, termios; fcntl.ioctl({terminal}, termios.TIOCSCTTY); " \
        "import signal; signal.signal(2, lambda *_: None); os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]); " \
        "os.wait(); print('done', file=sys.stderr, flush=True); signal.pause()"
    catch = Catch(lab, "--on", "segv", *options, "--", TARGETS / "quarry", prefix=[sys.executable, "-c", take_terminal],
                  pass_fds=[terminal], start_new_session=True, process_group=None)

    def count():
        lines = catch.log().count("received")
        catch.process.send_line(f"{signal.SIGINT:d} handle")
        until(lambda: catch.log().count("received") > lines, "the command to answer")
        return int(catch.log().rpartition('"received": ')[2].partition(",")[0])
    assert count() == 0
    os.write(keyboard, b"\x03")
    until(lambda: "done" in catch.log(), "the catch to end")
    assert until(count, "the signal") == 1
    for fd in keyboard, terminal:
        os.close(fd)


def test_a_catch_outlives_the_first_process_for_its_children(lab):
    parent = lab.start("sh", "-c", 'read line; exec 3<&0; "$0" <&3 &', TARGETS / "quarry")
    catch = Catch(lab, "--on", "abrt", parent.pid)
    parent.send_line()
    assert (parent.read_line(), parent.finish()) == ("ready", 0)
    parent.send_line("0 abort")
    assert catch.hit()["program"] == "quarry"


def test_a_second_catch_shares_the_tracer_of_the_first_and_outlives_it(lab):
    quarry = Quarry(lab)
    first, second = (Catch(lab, "--on", OUT_OF_STOCK, "--count", count, quarry.pid) for count in (1, 2))
    quarry.do("order")
    assert first.hit()["exception"]["message"]
    until(lambda: "starts anew" in second.log(), "the second to be armed again")
    quarry.do("order")
    assert len(second.hits()) == 2


def test_an_agents_tracer_serves_a_catch_and_still_reports_the_crash(lab, fleet):
    quarry = Quarry(lab)
    agent = fleet.attach(quarry.pid)
    tracer = tracer_of(quarry.pid)
    catch = Catch(lab, "--on", OUT_OF_STOCK, quarry.pid)
    assert tracer in children_of(agent.pid) and breakpoints_of(tracer) == 2
    quarry.do("order")
    assert catch.hit()["exception"]["message"] == "no more teapots"
    until(lambda: not breakpoints_of(tracer), "the breakpoints to go")
    assert tracer_of(quarry.pid) == tracer
    catch = Catch(lab, "--on", "segv", quarry.pid)
    quarry.tell("fault")
    assert stack(catch.hit())[0] == "fault"
    assert "fault" in fleet.only_crash()["title"] and quarry.process.finish() == -signal.SIGSEGV


def test_a_user_catches_through_roots_tracer_but_not_in_a_set_uid_child(lab, fleet):
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    for name in "fleetstack", "fleetstack-agent":
        shutil.copy(BIN / name, lab.dir)
    plain, privileged = lab.copy("quarry"), lab.copy("quarry")
    privileged.chmod(0o4755)
    shell = lab.start(*nobody, "sh", "-c", 'echo; read line; "$0" abort; "$1" order exit', privileged, plain)
    shell.read_line()
    fleet.attach(shell.pid)
    catch = Catch(lab, "--on", "abrt", "--on", OUT_OF_STOCK, "--count", 2, shell.pid,
                  prefix=nobody, program=lab.dir / "fleetstack")
    shell.send_line()
    hit = catch.hit()
    assert hit["program"] == plain.name and "shop::reserve" in stack(hit)
    assert "1 hits could not be reported" in catch.log()
