"""`fleetstack memory`, on real processes. OOM kills are the guest's."""

import re
import signal
from pathlib import Path

import pytest
from harness import TARGETS, in_cgroup, require, status_field, until

GROWER = TARGETS / "grower"
MIB = 2 ** 20


def rows(fleet, *filters):
    return fleet.query("memory", "--limit", "0", *filters)["processes"]


def await_rows(fleet, condition, what):
    return until(lambda: (found := rows(fleet)) and condition(found) and found, what)


def start_holding(lab, *arguments, prefix=()):
    target = lab.start(*prefix, GROWER, "hold", *arguments)
    assert target.read_line() == "ready"
    return target


def test_a_leak_ranks_above_a_larger_sawtooth_and_a_larger_flat_process(lab, fleet):
    leak, saw, flat = lab.start(GROWER, "leak", 4), lab.start(GROWER, "saw", 64), start_holding(lab, 96, 8)
    fleet.agent("--pid", leak.pid, "--pid", saw.pid, "--pid", flat.pid, "--host-name", "web 1", "--service", "shop",
                "--release", "1.2", hz=19)

    def is_settled(found):
        return (len(found) == 3 and all(row["judged_seconds"] > 2 for row in found) and found[0]["steady"]
                and found[0]["bytes_per_second"] == pytest.approx(4 * MIB, rel=0.2)
                and all(abs(row["growth_bytes"]) < MIB and max(row["curve_bytes"]) > 64 * MIB for row in found[1:]))
    first, *others = await_rows(fleet, is_settled, "only the leak to grow")
    assert (first["pid"], first["host"], first["service"], first["release"], first["state"], first["ended"]) == (
        leak.pid, "web 1", "shop", "1.2", "running", False)
    assert first["growth_bytes"] > 6 * MIB and first["curve_bytes"] == sorted(first["curve_bytes"])
    others = {row["pid"]: row for row in others}
    assert not others[saw.pid]["steady"] and not others[flat.pid]["steady"]
    parts = others[flat.pid]["parts"]
    assert [parts[f"{name}_bytes"] for name in ["anonymous", "file", "shared", "swap"]] == [
        int(status_field(flat.pid, key)) * 1024 for key in ["RssAnon", "RssFile", "RssShmem", "VmSwap"]]
    assert others[flat.pid]["size_bytes"] == pytest.approx(96 * MIB, abs=MIB)

    lines = fleet.text("memory").splitlines()
    assert re.match(rf"web 1 +shop +1\.2 +{leak.pid} +[\d.]+ MiB +\+[\d.]+ MiB +\+[\d.]+ GiB/h +▁[▁-█]+ ", lines[1])
    assert lines[-1].endswith(f": fleetstack heap why --host 'web 1' {leak.pid}")
    assert "No service matches 'blog'" in fleet.text("memory", "--service", "blog")
    assert "try a later --until" in fleet.text("memory", "--until", "1d")


def test_an_exec_and_an_end_are_neither_growth_nor_shrinkage(lab, fleet):
    target = start_holding(lab, 40, 1, GROWER, "hold", 4, 1)
    fleet.agent("--pid", target.pid, hz=19)
    await_rows(fleet, lambda found: found[0]["judged_seconds"], "the first program")
    target.send_line()
    assert target.read_line() == "ready"
    await_rows(fleet, lambda found: len(found) == 2 and all(row.get("growth_bytes") == 0 for row in found), "both")
    target.send_line()
    found = await_rows(fleet, lambda found: all(row["ended"] for row in found), "the end")
    assert [(row["pid"], row["state"], row["size_bytes"] // MIB, abs(row["growth_bytes"]) // MIB) for row in found] == [
        (target.pid, "replaced", 40, 0), (target.pid, "ended", 4, 0)]


def test_a_curve_goes_on_through_an_outage_a_reload_and_a_restart_of_the_agent(lab, fleet):
    target, state = start_holding(lab, 8, 1), lab.new_path("state")
    agent = fleet.agent("--pid", target.pid, state=state, hz=19)
    (before,) = await_rows(fleet, len, "a reading")
    agent.send_signal(signal.SIGHUP)
    until(lambda: "reloaded" in agent.log(), "the reload")
    fleet.kill()
    until(lambda: len(list((state / "spool").glob("*.profile"))) > 1, "a backlog")
    agent.stop()
    fleet.start()
    (stopped,) = rows(fleet)
    assert fleet.drain(state).returncode == 0
    (drained,) = rows(fleet)
    assert drained["last_reading"] > stopped["last_reading"] and not drained["ended"]
    fleet.agent("--pid", target.pid, hz=19)
    (after,) = await_rows(fleet, lambda found: any(row["last_reading"] > drained["last_reading"] for row in found),
                          "the second agent")
    assert after["first_reading"] == drained["first_reading"] <= before["first_reading"]


@pytest.fixture
def limited(lab):
    """A cgroup of our own, inside one with a limit of 1 GiB."""
    own = re.search(r"^\d+:memory:/(.*)$", Path("/proc/self/cgroup").read_text(), re.M)
    try:
        outer = Path("/sys/fs/cgroup/memory", own[1], lab.dir.name) if own else lab.cgroup()
        outer.mkdir(exist_ok=True)
        limit = outer / ("memory.limit_in_bytes" if own else "memory.max")
        limit.write_text(str(1024 * MIB))
    except (OSError, StopIteration):
        require(False, "needs a writable cgroup hierarchy with the memory controller")
    inner = outer / "inner"
    inner.mkdir()
    yield inner
    for process in lab.processes:
        if str(inner) in process.args:
            process.kill()
            process.finish()
    until(lambda: not (inner / "cgroup.procs").read_text(), "the cgroup to empty")
    inner.rmdir()
    outer.rmdir()


def test_steady_growth_foretells_when_the_limit_of_an_outer_cgroup_is_reached(lab, fleet, limited):
    start_holding(lab, 64, 1, prefix=in_cgroup(limited))
    leak = lab.start(*in_cgroup(limited), GROWER, "leak", 4)
    fleet.agent("--pid", leak.pid, hz=19)
    found = await_rows(fleet, lambda found: "limit_reached" in found[0], "a forecast")
    assert found[0]["limit"]["bytes"] == 1024 * MIB
    assert 64 * MIB < found[0]["limit"]["used_bytes"] < 512 * MIB
    assert found[0]["limit_reached"] > found[0]["last_reading"]
    until(lambda: re.search(r"\d+% of 1\.0 GiB +limit in ~\d", fleet.text("memory")), "the forecast as text")


def test_an_empty_answer_says_why(lab, fleet):
    assert "No agent has reported yet" in fleet.text("memory")
    fleet.agent("--match", lab.copy("grower").name)
    until(lambda: "No readings of memory in this range. 1 of 1 host is online." in fleet.text("memory"), "the reason")
    answer = fleet.query("memory")
    assert (answer["processes"], answer["older_hosts"]) == ([], 0) and answer["scope"]["empty_reason"]
