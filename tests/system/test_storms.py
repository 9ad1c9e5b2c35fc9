"""A storm of crashes is counted in full and reported in part, and the reporter's fate loses none."""

import os
import signal
from pathlib import Path

from harness import TARGETS, children_of, status_field, tracer_of, until

CRASHER = TARGETS / "crasher"
STORM = ["sh", "-c", '"$0" children 500; "$0" among_threads idle; "$0" restock; "$0" children 500; :', CRASHER]
COUNTS = [1000, 1, 1]


def counts(fleet):
    return [crash["count"] for crash in fleet.crashes()]


def reporters_of(agent):
    return [pid for pid in children_of(agent.pid) if (status_field(pid, "Name") or "").startswith("fleetstack-repo")]


def test_a_thousand_crashes_are_counted_and_a_rare_one_among_them_is_whole(lab):
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url)
    state = lab.new_path("state")
    fleet.watch(*STORM, state=state)
    assert fleet.drain(state).returncode == 0
    assert counts(fleet) == COUNTS
    latest = [fleet.query("crash", crash["id"])["latest"] for crash in fleet.crashes()]
    assert sorted(len(crash["threads"]) for crash in latest) == [1, 1, 4]
    assert not any(crash.get("abridged") for crash in latest)
    until(lambda: len(webhook.calls) == 3, "one alert for each")


def test_a_storm_during_an_outage_fits_a_small_spool(lab, fleet):
    state = lab.new_path("state")
    fleet.kill()
    fleet.watch(*STORM, options=("--spool-limit", "64K"), state=state)
    assert len(list(state.glob("*/*.crash"))) <= 10 + 2 + 2
    fleet.start()
    assert fleet.drain(state).returncode == 0
    assert counts(fleet) == COUNTS and fleet.query("hosts")["hosts"][0]["dropped"]["crashes"] == 0


def test_a_full_spool_drops_only_the_detail_of_repeats(lab, fleet):
    state = lab.new_path("state")
    fleet.kill()
    fleet.watch("sh", "-c", '"$0" restock; "$0" children 10', CRASHER, options=("--spool-limit", "32K"), state=state)
    fleet.start()
    assert fleet.drain(state).returncode == 0
    found = {crash["title"]: crash["count"] for crash in fleet.crashes()}
    dropped = fleet.query("hosts")["hosts"][0]["dropped"]
    assert found == {"segfault in write_stock": 1, "segfault in write_price": 10}
    assert dropped["batches"] > 0 == dropped["crashes"]


def start_held_reporter(lab, fleet, state):
    """A reporter that has a crash to file, and waits for the lock that the returned process holds."""
    (state / "inbox").mkdir(parents=True)
    holder = lab.start("flock", state / "inbox", "sh", "-c", "echo held; read -r line")
    assert holder.read_line() == "held"
    target = lab.start("sh", "-c", 'read -r line; "$0" checkout; read -r line', CRASHER)
    agent = fleet.attach(target.pid, state=state)
    target.send_line()
    return holder, agent, until(lambda: reporters_of(agent), "a reporter")[0]


def test_a_crash_outlives_the_reporter_that_had_it(lab, fleet):
    holder, agent, first = start_held_reporter(lab, fleet, lab.new_path("state"))
    os.kill(first, signal.SIGKILL)
    until(lambda: "reporter_ended" in agent.log(), "another reporter")
    holder.send_line()
    crash = fleet.only_crash()
    assert crash["title"] == "segfault in write_price" and "left out" in crash["latest"]["notes"][0]


def test_a_crash_that_ends_every_reporter_is_counted_as_dropped(lab, fleet):
    _, agent, _ = start_held_reporter(lab, fleet, lab.new_path("state"))
    killed = set()
    for _ in range(3):
        (reporter,) = until(lambda: set(reporters_of(agent)) - killed, "a reporter")
        os.kill(reporter, signal.SIGKILL)
        killed.add(reporter)
    until(lambda: "crash_lost" in agent.log(), "it to give up")
    assert agent.stop() == 0 and fleet.query("hosts")["hosts"][0]["dropped"]["crashes"] == 1


def test_the_reporter_finishes_after_the_agent_is_killed(lab, fleet):
    state = lab.new_path("state")
    holder, agent, reporter = start_held_reporter(lab, fleet, state)
    until(lambda: any(os.path.realpath(fd).startswith(str(state)) for fd in Path(f"/proc/{reporter}/fd").iterdir()),
          "the reporter to have its orders")
    agent.kill()
    agent.finish()
    holder.send_line()
    until(lambda: list(state.glob("inbox/*.crash")), "the report")
    assert fleet.drain(state).returncode == 0 and counts(fleet) == [1]


def test_a_crash_gets_through_while_the_disk_is_full(lab, fleet):
    state = lab.new_path("state")
    state.mkdir()
    script = 'mount -t tmpfs -o size=4k none "$0" && head -c 4096 /dev/zero >"$0/filler" && exec "$@"'
    target = lab.start(CRASHER, "checkout", env={"WAIT": "1"})
    command = fleet.agent_command("--pid", target.pid, state=state)
    agent = lab.start("unshare", "--mount", "sh", "-c", script, state, *command)
    until(lambda: tracer_of(target.pid), "the tracer")
    target.send_line()
    assert agent.finish() == 0 and counts(fleet) == [1]
