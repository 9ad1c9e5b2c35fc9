"""Retention as an operator meets it. tests/unit/test_retention.c has its corners."""

import json
import os
import shutil
import time
from datetime import datetime, timezone

import pytest
from clerks import assert_refused
from harness import BIN, TARGETS, until
from made_profiles import deliver, many_stacks
from test_released import SYMBOLS_V1, open_store

MINUTE, HOUR, DAY = 60, 3600, 86400
ALL_TIME = ("--since", "2000-01-01T00:00:00Z")
WORK = {("main", "work"): 10}


def restart(fleet, *options):
    """A start begins with a pass of retention."""
    assert fleet.process.stop() == 0
    fleet.options = options
    fleet.start()


def moment(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def disk_use(fleet):
    return sum(file.stat().st_size for file in fleet.data.glob("fleetstack.db*"))


def test_an_answer_over_thinned_time_says_what_it_rests_on(lab, fleet):
    hour = (time.time() - 5 * HOUR) // HOUR * HOUR
    deliver(fleet, WORK, ages=[time.time() - hour - minutes * MINUTE for minutes in (12, 32, 52)] + [0, 9 * DAY])
    narrow = ("--since", moment(hour + 30 * MINUTE), "--until", moment(hour + 35 * MINUTE))
    before = fleet.query("top", *narrow)
    assert before["coverage"]["samples"] == 10 and "note" not in before["scope"]
    assert "keeping: every profile and crash for ever" in fleet.process.log()

    restart(fleet, "--keep-minutes", "2h", "--keep-profiles", "7d")
    assert "keeping: profiles by batch for 2h, by 5 minutes for 2h, by hour for 7d, by day for 7d; deaths and " \
           "alerts for ever" in fleet.process.log()
    until(lambda: fleet.coverage(*ALL_TIME)["samples"] == 40, "the oldest to go")
    assert "Retention has removed the data from before" in fleet.text("top", *ALL_TIME)
    after = fleet.query("top", *narrow)
    assert (after["coverage"]["samples"], after["coverage"]["trend"]["step_seconds"]) == (30, HOUR)
    assert after["coverage"]["span_seconds"] == pytest.approx(HOUR, abs=MINUTE)
    scope = after["scope"]
    assert (scope["since"], scope["until"], scope["resolution_seconds"]) == (moment(hour), moment(hour + HOUR), HOUR)
    for command in ["top"], ["stacks"], ["top", "--by", "host"], ["exceptions"]:
        assert "only sums over 1h" in " ".join(fleet.text(*command, *narrow).split())
    exported = fleet.cli("export", "--format", "folded", *narrow)
    assert exported.returncode == 0 and "only sums over 1h" in exported.stderr
    assert "note" not in fleet.query("top")["scope"]

    deliver(fleet, WORK, ages=[time.time() - hour - 31 * MINUTE])
    assert fleet.coverage(*narrow)["samples"] == 40
    restart(fleet)
    assert fleet.coverage(*narrow)["samples"] == 40


@pytest.mark.parametrize("limit", [("--keep-profiles", "7d"), ("--store-max-size", "1M")], ids=["age", "size"])
def test_space_returns_to_the_file_system(lab, fleet, limit):
    stacks = many_stacks(12000, functions=2000)
    deliver(fleet, stacks, ages=[40 * DAY])
    deliver(fleet, WORK)
    assert disk_use(fleet) > 3 << 19
    restart(fleet, *limit)
    until(lambda: disk_use(fleet) < 3 << 18, "the files to shrink")
    assert fleet.coverage(*ALL_TIME)["samples"] == 10


def test_a_date_that_is_years_ahead_removes_nothing(lab, fleet):
    deliver(fleet, WORK, ages=[0, 3 * DAY])
    offset = lab.new_path("offset")
    offset.write_bytes((10 * 365 * DAY).to_bytes(8, "little"))
    lab.env |= {"LD_PRELOAD": f"{TARGETS}/libwrong-clock.so", "WRONG_CLOCK": str(offset),
                "ASAN_OPTIONS": "verify_asan_link_order=0"}
    restart(fleet, "--keep-profiles", "1d")
    until(lambda: fleet.coverage(*ALL_TIME)["samples"] < 20, "a pass of retention")
    assert fleet.query("top")["scope"]["until"] > moment(time.time() + 9 * 365 * DAY)
    del lab.env["LD_PRELOAD"]
    restart(fleet)
    assert fleet.coverage()["samples"] == 10


def test_the_audit_log_is_set_aside_daily_and_old_files_go(lab, fleet):
    line = json.dumps({"time": moment(time.time() - 2 * DAY)}, separators=(",", ":")) + "\n"
    for name, age in ("audit.jsonl", 2), ("audit-2001-01-01.jsonl", 9), ("audit-2001-01-02.jsonl", 6), ("audit.1", 9):
        (fleet.data / name).write_text(line)
        os.utime(fleet.data / name, (time.time() - age * DAY,) * 2)
    restart(fleet, "--keep-audit", "7d")
    until(lambda: not (fleet.data / "audit-2001-01-01.jsonl").exists(), "the oldest file to go")
    kept, today, foreign = sorted(fleet.data.glob("audit*"))
    assert (kept.name, foreign.name, today.read_text()) == ("audit-2001-01-02.jsonl", "audit.1", line)
    assert today.name != "audit.jsonl"


def test_symbols_may_be_deleted_under_a_running_aggregator(lab):
    fleet = open_store(lab, SYMBOLS_V1)
    (file,) = shutil.copytree(SYMBOLS_V1 / "symbols", fleet.data / "symbols", dirs_exist_ok=True).iterdir()
    (before,) = fleet.crashes(*ALL_TIME)
    assert "till.c:23" in fleet.text("crash", before["id"])
    file.unlink()
    assert fleet.query("symbols", "list")["symbols"] == [] and "till.c:23" not in fleet.text("crash", before["id"])
    assert fleet.crashes(*ALL_TIME) == [before]


@pytest.mark.parametrize("option, words", [("--keep-profiles=1m", "at least 1d"), ("--store-max-size=20", "a unit")])
def test_a_limit_that_must_be_a_slip_is_refused(lab, option, words):
    assert_refused(lab.run(BIN / "fleetstack-aggregator", option, "--check-config"), words, status=2)
