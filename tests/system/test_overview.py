"""`fleetstack` alone."""

import re
import shlex

from harness import TARGETS, until
from terminal import CLI, COLOUR, columns, server_variables, shown


def test_without_a_login_it_lists_the_commands_and_an_empty_fleet_says_so(lab, fleet):
    result = lab.run(CLI)
    assert result.returncode == 0 and result.stdout == lab.run(CLI, "--help").stdout
    assert "agent" in lab.run(CLI, env=server_variables(fleet)).stdout
    assert fleet.query() == fleet.query("overview") and not any(fleet.query()["totals"].values())


def test_a_fleet_in_trouble_fits_one_screen_and_every_command_leads_on(lab):
    fleet = lab.aggregator("--spike-window", "1s", "--spike-count", 5, "--spike-factor", 2)

    def burn(program, host, service, release):
        return fleet.agent("--host-name", host, "--service", service, "--release", release, "--crashes", "off",
                           "--", TARGETS / program, "split", "0.4")

    def crash(*modes):
        fleet.watch("sh", "-c", "; ".join(f"{TARGETS}/crasher {mode}" for mode in modes), options=("--service", "till"),
                    hz=19)
    lost = fleet.attach(lab.start("sleep", 600).pid, "--host-name", "it's gone")
    until(lambda: fleet.query("hosts")["hosts"], "the first host")
    lost.kill()
    fleet.agent("--host-name", "idle", "--match", "no-such-program")
    leak = lab.start(TARGETS / "grower", "leak", 4)
    fleet.attach(leak.pid, "--host-name", "cache", "--service", "cache", hz=19)
    crash("checkout", "reject_order", "divide", "run_garbage", "call_hook")
    burn("burner", "web-1", "shop", "1.0").finish()
    for agent in [*(burn("burner-renamed", f"web-{n}", "shop", "1.1") for n in (1, 2, 3)),
                  *(burn("burner", f"db-{n}", "stock", "7") for n in (1, 2, 3)),
                  burn("burner-renamed", "db-4", "stock", "7")]:
        agent.finish()
    ids = {row["kind"]: row["id"] for row in fleet.await_crashes(5)}
    assert fleet.cli("mute", ids["illegal-instruction"], role="operator").returncode == 0

    def has_spiked():
        crash(*["divide"] * 12)
        return "spiked" in [row["news"] for row in fleet.query("--limit", "0")["crashes"]]
    until(has_spiked, "a spike")
    until(lambda: fleet.query()["hosts"][0]["state"] == "silent", "a host to be missed")
    until(lambda: [row["pid"] for row in fleet.query()["growing"]] == [leak.pid], "the leak")

    answer = fleet.query("--limit", "0")
    assert sorted((row["kind"], row["news"]) for row in answer["crashes"]) == [
        ("abort", "new"), ("arithmetic", "spiked"), ("segfault", "new"), ("segfault", "new")]
    assert ("shop", "other_half") in [(row["service"], row["function"]) for row in answer["hotter"]]
    assert ("db-4", "other_half") in [(row["host"], row["function"]) for row in answer["outliers"]]
    states = [(row["name"], row["state"]) for row in answer["hosts"]]
    assert states[0] == ("it's gone", "silent") and {("idle", "degraded"), ("db-1", "stopped")} <= set(states)
    assert {row["service"] for row in answer["services"]} >= {"shop", "stock"}
    assert [row["service"] for row in fleet.query("--service", "stock")["services"]] == ["stock"]

    def full_screen():
        lines = COLOUR.sub("", shown(lab, CLI, env=server_variables(fleet))).splitlines()
        return sum(bool(re.match(r"New|Hotter|Hosts|Steadily|Agents|Hottest", line)) for line in lines) == 6 and lines
    lines = until(full_screen, "every part")
    assert len(lines) <= 22 and max(columns(line) for line in lines if not line.startswith("  fleetstack ")) <= 80
    for topic, word in [("crashes", "title"), ("hotter", "function"), ("outliers", "function"), ("hosts", "name")]:
        assert any(answer[topic][0]["command"] in line for line in lines)
        for row in answer[topic]:
            assert row[word] in fleet.text(*shlex.split(row["command"])[1:])
