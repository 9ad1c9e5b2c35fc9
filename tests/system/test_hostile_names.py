"""Names from the fleet stay text, in every command that the CLI has."""

import json
import os
import re
import subprocess
import unicodedata

import pytest
from harness import TARGETS, open_lab, until
from terminal import CLI, COLOUR, Terminal, columns, commands, server_variables

# A colour that is not ours, a new title, a forged line, an 8-bit CSI, a direction override, and wide letters.
VALID = "\x1b[35m\x1b]0;x\x07\nFORGED\r\t\x7f\x9b\u202e\"';<b>%n漢字".encode()
HOSTILE = VALID + b"\xff\xe6\xbc"

# The ways to run those commands for which their operands do not tell. A new command is run without a row here.
WAYS = {
    "top": [[], *(["--by", key] for key in ["host", "thread", "zone"])],
    "stacks": [[], ["--deepest"], ["--by", "release"]],
    "flame": [["-o", "flame.html"]],
    "export": [["--format", "folded", "-o", "stacks.folded"]],
    "crash": [["ID"], ["ID", "--list"], ["ID", "--markdown"]],
    "baseline": [["--for", "0", "--service", "SERVICE"]],
    "sample": [["TARGET", "-s", "2", "-i", "10"]],
    "threads": [["TARGET", "--locals"], ["--service", "*"]],
    "catch": [["--on", "E*", "UNTRACED"]],
    "heap": [["stat", "UNTRACED", "--max-pause", "60s"]],
    "ps": [["--host", "HOST"]],
    "doctor": [["TARGET"]],
    "symbols": [["missing"], ["list"]],
    "token": [["list", "--all"]],
    "completion": [],
}
# A line of a stack may be longer than the terminal is wide. All else must fit.
WITH_STACKS = ["stacks", "crash", "exceptions", "sample", "threads", "catch"]
# What must have come through, in the form in which it is shown.
SHOWN = {"top": "f", "stacks": "f", "crashes": "E", "crash": "fETHM", "exceptions": "fE", "hosts": "H",
         "sample": "fT", "threads": "fT", "catch": "fETM", "heap": "E", "alerts": "E",
         "releases": "SRN", "diff": "S", "callees": "f"}


class Scene:
    """One process that has died and two that live, in which everything that can have a name has a hostile one."""

    def __init__(self, lab):
        self.lab, self.fleet = lab, lab.aggregator("--webhook", lab.webhook().url)
        code = (TARGETS / "impostor").read_bytes()
        for name in set(re.findall(rb"[Ef][a-z]+_name_that_the_test_overwrites_with_all_that_is_hostile_?", code)):
            code = code.replace(name, (name[:1] + HOSTILE).ljust(len(name), b"_"))
        program = lab.dir / os.fsdecode(b"P" + HOSTILE)
        program.write_bytes(code)
        program.chmod(0o755)
        dying, living, untraced = (lab.start(program, os.fsdecode(b"T\x1b[35m\n\"\xff) (\xe6\xbc"),
                                             os.fsdecode(b"M" + HOSTILE)) for _ in range(3))
        assert [process.read_line() for process in (dying, living, untraced)] == ["ready"] * 3
        self.processes = living, untraced
        name = VALID.decode()
        # Only the kernel's name of a host can be invalid UTF-8. Each agent gets a namespace for its own.
        rename = "import os, socket, sys; _, name, *rest = sys.argv; socket.sethostname(name); os.execv(rest[0], rest)"
        for process, host, release in [(dying, b"H" + HOSTILE, "R"), (living, b"H" + VALID, "N")]:
            agent = self.fleet.agent_command(
                "--pid", process.pid, "--hz", 1999, "--flush", "100ms", "--exceptions", "--allow-inspect",
                "--service", f"S{name}", "--release", release + name, "--label", f"zone=L{name}")
            lab.start("unshare", "--uts", "/usr/bin/python3", "-c", rename, os.fsdecode(host), *agent)
        for release in "RN":
            self.fleet.await_samples(50, "--release", f"{release}*")
            until(lambda: self.fleet.query("exceptions", "--release", f"{release}*")["exceptions"], "an exception")
        dying.send_line()
        self.values = {"ID": self.fleet.await_crashes(1)[0]["id"], "TARGET": str(living.pid), "TEXT": name,
                       "UNTRACED": str(untraced.pid), "HOST": f"H{name}", "SERVICE": f"S{name}",
                       "FUNCTION": "f*FORGED*"}
        until(lambda: self.fleet.cli("ps", "--host", f"H{name}", role="operator").returncode == 0, "the relay")
        self.env = server_variables(self.fleet, "operator")

    def run(self, *arguments, **options):
        with Terminal(self.lab, CLI, *arguments, "--timeout", "60s", env=self.env, **options) as terminal:
            return terminal.finish(), terminal.process.returncode


@pytest.fixture(scope="module")
def scene():
    with open_lab() as lab:
        yield Scene(lab)


def assert_inert(text):
    left = COLOUR.sub("", text).replace("\n", "")
    assert [letter for letter in left if unicodedata.category(letter) in ("Cc", "Cf", "Zl", "Zp")] == [], text
    assert not re.search("^FORGED", text, re.M), text


@pytest.mark.parametrize("command", commands())
def test_a_command_shows_hostile_names_as_text(scene, command):
    needed = [operand for operand in commands()[command] if not operand.startswith("[")]
    fine = (0, 1) if command == "doctor" else (0,)
    for index, way in enumerate(WAYS.get(command, [needed])):
        arguments = [command, *(scene.values.get(word, word) for word in way)]
        text, status = scene.run(*arguments, width=1000)
        assert status in fine, f"{text}\nIf the command needs other arguments, give it a row in WAYS."
        assert_inert(text)
        if index == 0:
            assert [first for first in SHOWN.get(command, "") if f"{first}\\x1b[35m" not in text] == [], text
        if command not in WITH_STACKS and index == 0:
            text, _ = scene.run(*arguments)
            assert_inert(text)
            # What is there to be copied stays whole: a single word, or a command.
            broken = [line for line in text.splitlines() if " " in line.strip() and "fleetstack " not in line]
            assert max(map(columns, broken), default=0) <= 80, text
        if "--markdown" not in way:
            text, status = scene.run(*arguments, "--json")
            assert status in fine and "\x1b" not in text, text
            assert_inert(text)
            # A remark on standard error may stand before it.
            answer = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
            json.dumps(answer, ensure_ascii=False).encode()
            assert index or all(f'{first}\\u001B[35m' in text for first in SHOWN.get(command, "")), text


def test_errors_and_empty_answers_quote_them_as_text(scene):
    hostile = os.fsdecode(HOSTILE)
    for arguments in [[hostile], ["top", f"--{hostile}"], ["top", "--since", hostile], ["crash", hostile],
                      ["threads", hostile], ["threads", "--core", hostile], ["top", "--service", "S"],
                      ["ps", "--host", "H"], ["top", "--config", hostile]]:
        text, _ = scene.run(*arguments)
        assert "\\x1b[35m" in text
        assert_inert(text)
    offers = subprocess.run([CLI, "__complete", "crash", ""], env=scene.env, capture_output=True, text=True).stdout
    assert offers.count("\n") == 1
    assert_inert(offers.replace("\t", " ", 1))


def test_a_long_name_keeps_its_class_and_function(scene):
    for width in [80, 100]:
        text, _ = scene.run("top", width=width)
        assert re.search(r"Ledger<.*…>.*::reconcile\(.*\)$", COLOUR.sub("", text), re.M), text
        assert max(map(columns, text.splitlines())) <= width
    assert "std::vector<std::pair<" in scene.fleet.text("top")
