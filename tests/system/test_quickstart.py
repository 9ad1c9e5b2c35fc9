"""The README's first command."""

import os
import shlex
from pathlib import Path

from harness import ROOT, TARGETS, free_port, tracer_of, until

QUICKSTART = ROOT / "deploy/quickstart"


def quickstart(lab, *arguments):
    folder = lab.new_path("quickstart")
    result = lab.run(QUICKSTART, "--dir", folder, *arguments)
    assert result.returncode == 0, result.stderr
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            assert bytes(folder) not in Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            pass
    return result.stdout


def test_the_demonstration_shows_stacks_a_crash_and_one_alert_and_its_data_can_be_queried_again(lab):
    output = quickstart(lab, "--seconds", "1")
    assert "Coverage: 3 hosts" in output and "ngx_process_events_and_timers" in output
    assert "segfault in apply_discount" in output and "3 times on 3 hosts" in output
    assert output.count('"type":"crash.new"') == 1

    serve, query = map(shlex.split, output.splitlines()[-2:])
    url = f"tcp://127.0.0.1:{free_port()}"
    lab.start(*serve[:-1], "--listen", url)
    until(lambda: "Coverage: 3 hosts" in lab.run(*query, "--server", url).stdout, "the data")


def test_it_watches_a_command_to_its_crash(lab):
    output = quickstart(lab, "--", TARGETS / "burner", "launch", "0.2", TARGETS / "crasher", "restock")
    assert "before_fork" in output and "segfault in write_stock" in output and "crash.new" in output


def test_it_watches_a_pid_and_leaves_it_running(lab):
    target = lab.start(TARGETS / "burner", "split")
    output = quickstart(lab, "--seconds", "1", "--pid", target.pid)
    assert "burn_half" in output and "No crashes in this range" in output
    assert target.poll() is None and not tracer_of(target.pid)
