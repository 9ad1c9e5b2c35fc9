"""The target `clerk`, and the process commands as a user runs them."""

import json
import os

from harness import BIN, children_of, until

CLI = BIN / "fleetstack"


def tell(clerk, *lines):
    """Returns the PID with which it answers the last line."""
    for line in lines:
        clerk.send_line(line)
        answer = int(clerk.read_line())
    return answer


def hire(lab, *lines, program=None, prefix=()):
    """Starts a clerk under a name of its own, unless it is given a copy."""
    program = program or lab.copy("clerk")
    clerk = lab.start(*prefix, program, "a-secret-argument")
    clerk.read_line()
    clerk.name = program.name
    if lines:
        tell(clerk, *lines)
    return clerk


def await_log(process, words, count=1):
    def has_said():
        ended = process.poll() is not None
        said = process.log().count(words) >= count
        assert said or not ended, process.log()
        return said
    until(has_said, f"'{words}'")


def output_of(process, status=0):
    text = process.stdout.read()
    assert process.finish() == status, process.log()
    return text


def parsed(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_refused(result, words, status=1):
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1), result.stderr
    assert words in result.stderr


def inspectors_of(parent):
    def is_inspector(pid):
        try:
            with open(f"/proc/{pid}/comm") as name:
                return name.read().startswith("fleetstack-insp")
        except OSError:
            return False
    return [pid for pid in children_of(parent.pid) if is_inspector(pid)]


class Operator:
    """Asks through an aggregator."""

    def __init__(self, fleet):
        self.fleet, self.lab = fleet, fleet.lab

    def command(self, verb, arguments, role):
        return [CLI, verb, "--server", self.fleet.url, "--token-file", self.fleet.data / f"{role}.token", *arguments]

    def run(self, verb, *arguments, role="operator"):
        return self.lab.run(*self.command(verb, arguments, role), env={"SUDO_USER": "ada"})

    def ask(self, *arguments):
        return parsed(self.run(*arguments, "--json"))

    def start(self, verb, *arguments):
        return self.lab.start(*self.command(verb, arguments, "operator"), env={"SUDO_USER": "ada"})

    def pids(self, host):
        result = self.run("ps", "--host", host, "--json")
        return [] if result.returncode else [process["pid"] for process in parsed(result)["processes"]]

    def agent(self, host, *arguments, allow=True, **options):
        """Returns once the aggregator has its status."""
        def processes():
            return sum(known["processes"] for known in self.fleet.query("hosts", "--host", host)["hosts"]
                       if known["online"])
        before = processes()
        agent = self.fleet.agent("--host-name", host, *["--allow-inspect"] * allow, *arguments, hz=19, **options)
        until(lambda: processes() > before, f"{host} to report")
        return agent

    def audit(self):
        path = self.fleet.data / "audit.jsonl"
        assert os.stat(path).st_mode & 0o777 == 0o600
        return [json.loads(line) for line in path.read_text().splitlines()]
