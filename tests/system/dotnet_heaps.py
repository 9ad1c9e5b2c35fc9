"""What the tests share that read the heap of tests/targets/dotnet/Hoard.cs."""

import json
import re

from dotnet_burner import start
from harness import BIN

DEBUG = ("-optimize-",)
SERVER = {"DOTNET_gcServer": 1}
# Keeps a core small.
SMALL = {"DOTNET_GCHeapHardLimit": hex(256 << 20)}


def hoard(lab, dotnet, *orders, **settings):
    return start(lab, *dotnet.command(lab, "Hoard", *orders, **settings))


def order(process, *lines):
    for line in lines:
        process.send_line(line)
        assert process.read_line() == "done", process.log()


def dump(lab, dotnet, process):
    core = lab.new_path("core")
    result = lab.run(dotnet.newest("shared/Microsoft.NETCore.App") / "createdump", "--withheap", "-f", core,
                     process.pid)
    assert core.exists(), result
    return core


class Heap:
    """Asks about one target. A loaded machine is no reason for a refusal."""

    def __init__(self, lab, *target):
        self.lab, self.target = lab, target

    def run(self, question, *arguments):
        result = self.lab.run(BIN / "fleetstack", "heap", question, *self.target, *arguments, "--max-pause", "60s")
        assert not re.search(r"Sanitizer|runtime error:", result.stderr), result.stderr
        return result

    def text(self, *arguments):
        result = self.run(*arguments)
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return result.stdout

    def ask(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def failure(self, *arguments):
        result = self.run(*arguments)
        assert (result.returncode, result.stdout) == (1, "") and "; fix: " in result.stderr, result
        return result.stderr

    def counts(self):
        answer = self.ask("stat")
        assert not answer["partial"], answer["notes"]
        return {row["type"]: (row["count"], row["bytes"]) for row in answer["types"]}

    def address(self, name):
        (found,) = self.ask("list", "--type", name)["objects"]
        return found["address"]
