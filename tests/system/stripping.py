"""Builds of tests/targets/till.c as they are deployed, and their symbols."""

import json
import re
import subprocess

from harness import ROOT, TARGETS, flatten


def line_of(words):
    lines = (ROOT / "tests/targets/till.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if words in line)


def build_id(file):
    notes = subprocess.run(["readelf", "-n", file], capture_output=True, text=True).stdout
    return (re.findall(r"Build ID: (\w+)", notes) or [None])[0]


class Build:
    """`stripped` is the program, and `debug` its debug file. Neither leads to the other."""

    def __init__(self, lab, target="till"):
        self.lab, self.whole = lab, TARGETS / target
        self.stripped = self.copy("till", "--strip-all")
        self.debug = self.copy("till.debug", "--only-keep-debug")
        self.id = build_id(self.whole)

    def copy(self, name, *options):
        folder = self.lab.new_path("build")
        folder.mkdir()
        subprocess.check_call(["objcopy", *options, self.whole, folder / name])
        return folder / name


def upload(fleet, *files):
    result = fleet.cli("symbols", "upload", *files, "--json", role="operator")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["uploads"]


def crash(fleet, program, how="price", release="1"):
    """Returns all crashes, once this one is among them."""
    before = sum(known["count"] for known in fleet.crashes())
    fleet.watch(program, how, options=("--service", "shop", "--release", release))
    return fleet.await_crashes(before + 1)


def report(fleet, crash_id):
    return flatten(fleet.query("crash", crash_id)["latest"]["threads"][0]["frames"])


def alerts(fleet):
    """Their types, oldest first. An alert is in the outbox as soon as its crash is in the store."""
    return [alert["type"] for alert in reversed(fleet.query("alerts")["alerts"])]
