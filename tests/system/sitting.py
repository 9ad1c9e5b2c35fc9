"""What the tests of snapshots share: tests/targets/sitter.c, and `fleetstack sample` on it."""

import json
import os
import shutil
import signal
from pathlib import Path

from harness import BIN, TARGETS, children_of, status_field, until

CLI = BIN / "fleetstack"
NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
FOR_EVER = ["-s", 1000000, "-i", 5]


def seat(lab, *arguments, program=TARGETS / "sitter", prefix=()):
    target = lab.start(*prefix, program, *arguments)
    assert target.read_line() == "ready"
    return target


def threads_of(pid):
    return [int(tid) for tid in os.listdir(f"/proc/{pid}/task")]


def await_asleep(pid, awake=0):
    until(lambda: sum(status_field(tid, "State") == "R" for tid in threads_of(pid)) <= awake, "its threads to sleep")


def sample(lab, target, snapshots=20, interval=5):
    result = lab.run(CLI, "sample", target, "-s", snapshots, "-i", interval, "--json")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def await_snapshots(cli, count=2):
    """Between two snapshots, and only then, the inspector sleeps in poll."""
    inspector = until(lambda: children_of(cli.pid), "the inspector")[0]

    def is_between_snapshots():
        return Path(f"/proc/{inspector}/syscall").read_text().split()[:3:2] == ["7", "0x2"]
    for _ in range(count):
        sleeps = status_field(inspector, "voluntary_ctxt_switches")
        until(lambda: status_field(inspector, "voluntary_ctxt_switches") != sleeps, "the inspector to go on")
        until(is_between_snapshots, "a snapshot")
    return inspector


def start_sample(lab, *arguments):
    cli = lab.start(CLI, "sample", *arguments, "--json")
    await_snapshots(cli)
    return cli


def report_of(cli):
    text = cli.stdout.read()
    assert cli.finish() == 0, cli.log()
    return json.loads(text)


def interrupt(cli):
    os.killpg(cli.pid, signal.SIGINT)
    return report_of(cli)


def by_name(report):
    return {thread["name"]: thread for thread in report["threads"]}


def public_cli(lab):
    """Where any user can run it."""
    folder = lab.copy("sitter").parent
    for program in ["fleetstack", "fleetstack-agent"]:
        shutil.copy(BIN / program, folder)
    lab.env["LSAN_OPTIONS"] = "detect_leaks=0"  # that user may not be able to read the suppressions
    return folder / "fleetstack"


def counts(target):
    """Disturbed waits, signals, and the timeouts of the wait that has had fewest."""
    target.send_line()
    return tuple(map(int, target.read_line().split()))


def await_timeouts(target, more=2):
    start = counts(target)[2]
    until(lambda: counts(target)[2] >= start + more, "every wait to time out")
