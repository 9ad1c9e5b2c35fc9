"""No variable, argument or redacted secret is in what an agent spools or sends. Each is planted with a marker."""

import re
import signal

import pytest
import subject_jvm
import subject_node
from clerks import Operator, await_log
from dotnet import Dotnet, sessions
from harness import BIN, TARGETS, until
from wiretap import Wiretap, stored_in

PLANTED = {"DATABASE": "MARKER-variable", "FLEETSTACK_SERVER": "MARKER-server", "FLEETSTACK_BIN": "MARKER-bin",
           "FLEETSTACK_TOKEN_FILE": "MARKER-token", "NOT_FLEETSTACK_LABEL_A": "MARKER-label", "TMPDIR": "/MARKER-tmp",
           "FLEETSTACK_LABEL_SHOWN": "meant-to-leave"}
PYTHON = "/usr/bin/python3"
FAILS = """import sys
print("GET https://shop/?user=ada&password=MARKER1&page=2", file=sys.stderr)
print("x" * 470, "postgres://ada:MARKER2" + "2" * 30 + "@db", file=sys.stderr)
raise ValueError("Authorization: Bearer MARKER3 for card 4111-MARKER4") from OSError("amqp://ada:p@/MARKER5@mq/")
"""


@pytest.fixture
def tap(fleet):
    tap = Wiretap(fleet)
    yield tap
    tap.close()


def assert_clean(data, proof):
    """`proof` shows that the search reaches inside."""
    assert proof.encode() in data
    assert not re.findall(rb"(?s).{0,40}MARKER.{0,20}", data)


def script(lab, name, text):
    (lab.dir / name).write_text(text)
    return name


WAITS = {
    "native": lambda lab: [TARGETS / "crasher", "wait"],
    "python": lambda lab: [PYTHON, "-X", "MARKER", script(lab, "shop.py", "print('ready', flush=True); input()")],
    "python-c": lambda lab: [PYTHON, "-c", "print('ready', flush=True); input() # MARKER"],
    "php": lambda lab: ["php8.2", "-n", "-d", "a=MARKER.php", script(lab, "shop", "ready\n<?php fgets(STDIN);")],
    "php-f": lambda lab: ["php8.2", "-n", "-f", script(lab, "shop.php", "ready\n<?php fgets(STDIN);"), "--"],
    "node": lambda lab: [subject_node.NODE, "--tls-cipher-list", "MARKER", script(
        lab, "shop.js", "console.log('ready'); process.stdin.resume()")],
    "jvm": lambda lab: subject_jvm.java("17", "-Dkey=MARKER", "-p", "MARKER", "-jar", subject_jvm.JAR),
    "dotnet": lambda lab: Dotnet(10).command(lab, "Spots", TMPDIR="/MARKER-tmp"),
}
# The one part of a command line that leaves. node's is in doubt behind an unknown option.
SERVICES = {"native": "crasher", "python": "shop", "python-c": "python3.11", "php": "php8.2", "php-f": "shop",
            "node": "node", "jvm": "shop", "dotnet": "Spots"}


@pytest.mark.parametrize("runtime", WAITS)
def test_nothing_else_of_the_environment_and_no_argument_leaves(lab, fleet, tap, runtime):
    target = lab.start(*WAITS[runtime](lab), "MARKER.php", "--key=MARKER", "MARKER.dll", env=PLANTED)
    if runtime != "native":
        assert target.read_line(), target.log()
    state = lab.new_path("state")
    agent = fleet.attach(target.pid, "--allow-inspect", "--host-name", "web", url=tap.url, state=state, env=PLANTED)
    until(lambda: fleet.query("memory", "--label", "shown=meant-to-leave")["processes"], "its memory")
    until(lambda: Operator(fleet).run("ps", "--host", "web").returncode == 0, "the list of processes")
    assert Operator(fleet).ask("threads", "--host", "web", target.pid)["threads"]
    if runtime == "dotnet":
        until(lambda: "diagnostics socket" in fleet.text("hosts"), "a note on its TMPDIR")
    target.send_signal(signal.SIGSYS)
    assert fleet.await_crashes(1)[0]["services"] == [SERVICES[runtime]]
    assert agent.finish() == 0
    assert_clean(tap.sent() + stored_in(state) + agent.log().encode(), "meant-to-leave")


def test_secrets_are_gone_before_the_spool(lab, fleet):
    config, state = lab.new_path("config"), lab.new_path("state")
    config.write_text("redact = card \\K\\S+\nredact = 'never ;matches'\n")
    fleet.agent("--config", config, "--", "sh", "-c", 'exec "$@" 2>errors', "sh", PYTHON,
                script(lab, "fails.py", FAILS), state=state, url=f"ipc://{lab.new_path('absent')}").finish()
    until(lambda: list(state.glob("*/*.crash")), "the report")
    assert_clean(stored_in(state), "Bearer [redacted]")
    fleet.drain(state)
    crash = fleet.only_crash()["latest"]
    assert crash["exception"]["message"] == "Authorization: Bearer [redacted] for card [redacted]"
    assert crash["stderr"][:2] == ["GET https://shop/?user=ada&password=[redacted]&page=2",
                                   "x" * 470 + " postgres[redacted]…"]
    assert "OSError: amqp://ada:[redacted]@mq/" in crash["stderr"]


@pytest.mark.parametrize("text, lines", [("'mysql://ada:' + 'MARKER' * 2000 + '@db\\n'", []),
                                         ("'mysql://ada:MARKER'", ["mysql[redacted]"])], ids=["start", "end"])
def test_a_line_that_lacks_its_start_or_its_end_shows_no_secret(fleet, text, lines):
    fleet.watch(PYTHON, "-c", f"import os; os.write(2, ({text}).encode()); os.abort()")
    assert fleet.only_crash()["latest"].get("stderr", []) == lines


def test_the_c_librarys_last_words_are_redacted(fleet):
    fleet.watch(TARGETS / "crasher", "reject_refund", options=("--redact", "`\\K\\w+"))
    crash = fleet.only_crash()["latest"]
    assert crash["message"].endswith("Assertion `[redacted]' failed.") and crash["stderr"] == [crash["message"]]


def test_exception_events_and_remote_inspections_follow_the_rules(lab, fleet, tap):
    target = lab.start(*Dotnet(10).command(lab, "Thrower", FLEETSTACK_SERVICE="till"))
    assert target.read_line() == "ready"
    fleet.agent("--pid", target.pid, "--redact", "x{10}", "--allow-inspect", "--host-name", "web", url=tap.url, hz=19)
    until(lambda: sessions(target.pid) == 1, "a session")
    target.send_line("storm 1")
    (row,) = until(lambda: fleet.query("exceptions", "--service", "till")["exceptions"], "the exception")
    assert row["message"] == "[redacted]"
    operator = Operator(fleet)
    until(lambda: operator.run("ps", "--host", "web").returncode == 0, "the list of processes")
    found = operator.ask("heap", "exceptions", "--host", "web", target.pid, "--max-pause", "60s")["exceptions"]
    assert "[redacted]" in [exception["message"] for exception in found]
    assert b"Shop.OutOfStock" in tap.sent() and b"x" * 10 not in tap.sent()


def test_a_remote_catch_follows_the_rules(lab, fleet):
    target = lab.start("sh", "-c", 'read line; exec "$0" reject_refund', TARGETS / "crasher")
    operator = Operator(fleet)
    operator.agent("web", "--pid", target.pid, "--redact", "zero")
    catch = operator.start("catch", "--host", "web", "--on", "SIGABRT", target.pid)
    await_log(catch, "Waiting")
    target.send_line()
    assert "Assertion `[redacted]' failed" in catch.stdout.read()


def test_a_bad_rule_is_refused_with_its_line(lab):
    config = lab.new_path("config")
    config.write_text("hz = 19\nredact = key=(\\S+\n")
    result = lab.run(BIN / "fleetstack-agent", "--check-config", "--config", config)
    assert result.returncode == 2 and f"{config}:2: redact:" in result.stderr and "parenthesis" in result.stderr
