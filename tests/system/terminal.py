"""Programs on a real pseudo-terminal, and the CLI's commands as its help lists them."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import unicodedata

from harness import BIN, until

CLI, AGENT, AGGREGATOR = (BIN / name for name in ["fleetstack", "fleetstack-agent", "fleetstack-aggregator"])
# All the escape sequences that the CLI may send.
COLOUR = re.compile(r"\x1b\[(?:0|1|2|31|32|33|36)m")
# What a slow answer draws and erases again.
PROGRESS = re.compile(r"\r(?:[|/\\-] Waiting for [a-z ]+, \w+ *|\[[# ]+\] \d+ of \d+ \w+[\w; -]*| +\r)")


def help_of(*command):
    return subprocess.run([*command, "--help"], capture_output=True, text=True, check=True).stdout


def commands():
    """The names of the CLI's commands, each with its operands."""
    rows = re.findall(r"^  ([a-z]+)((?: \S+)*)", help_of(CLI).partition("\nOptions")[0], re.M)
    return {name: operands.split() for name, operands in rows}


def options_of(*command):
    return re.findall(r"^  (?:-\w, )?(--[a-z-]+)", re.split(r"\n(?:Options|Filters)", help_of(*command), 1)[1], re.M)


def columns(line):
    return sum(0 if unicodedata.category(letter) in ("Mn", "Me") else
               2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in COLOUR.sub("", line))


class Terminal:
    """Runs a program in a session of its own, with all three streams on a terminal unless `stdout` is given."""

    def __init__(self, lab, *arguments, width=80, env=None, stdout=None):
        self.keyboard, far_end = os.openpty()
        fcntl.ioctl(far_end, termios.TIOCSWINSZ, struct.pack("4H", 500, width, 0, 0))
        self.output, self.closed = b"", False
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *arguments], stdin=far_end, stdout=stdout or far_end, stderr=far_end, cwd=lab.dir,
            env={**os.environ, **lab.env, "TERM": "xterm", "NO_COLOR": "", **(env or {})})
        os.close(far_end)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)

    def read(self):
        """All that has been shown so far."""
        while not self.closed and select.select([self.keyboard], [], [], 0)[0]:
            try:
                self.output += os.read(self.keyboard, 65536)
            except OSError:
                self.closed = True
        return self.output

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def expect(self, pattern):
        try:
            return until(lambda: re.search(pattern, self.read().decode(errors="replace"), re.S), pattern)
        except AssertionError as error:
            raise AssertionError(f"{error} in {self.output}") from None

    def finish(self):
        """Returns what was shown, which must be UTF-8, without the progress that only some runs have."""
        until(lambda: self.read() is not None and self.closed, "the program to end")
        self.process.wait()
        return PROGRESS.sub("", self.output.decode().replace("\r\n", "\n"))


def shown(lab, *arguments, **options):
    with Terminal(lab, *arguments, **options) as terminal:
        return terminal.finish()


def server_variables(fleet, role="reader"):
    return {"FLEETSTACK_SERVER": fleet.url, "FLEETSTACK_TOKEN_FILE": str(fleet.data / f"{role}.token")}
