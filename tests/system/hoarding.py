"""The target `hoarder`, and `fleetstack heap` on it."""

import re

from clerks import CLI, parsed
from harness import PATIENCE, TARGETS
from sitting import await_asleep

# So that no answer depends on how busy the machine is.
PATIENT = ["--max-pause", f"{PATIENCE}s"]


def await_ready(hoarder):
    """Takes the addresses that it prints."""
    while (line := hoarder.read_line()) != "ready":
        assert line, hoarder.log()
        name, address = line.split()
        hoarder.at[name] = address


def hoard(lab, mode, *arguments, program="hoarder", **options):
    hoarder = lab.start(TARGETS / program, mode, *arguments, **options)
    hoarder.at = {}
    await_ready(hoarder)
    if mode != "busy":
        await_asleep(hoarder.pid)
    return hoarder


def run_heap(lab, *arguments):
    result = lab.run(CLI, "heap", *arguments, *PATIENT * ("--max-pause" not in arguments))
    assert not re.search(r"Sanitizer:|runtime error:", result.stderr), result.stderr
    return result


def heap(lab, *arguments):
    return parsed(run_heap(lab, *arguments, "--json"))


def counts(report):
    return {row["type"]: row["count"] for row in report["types"]}
