"""One aggregator under a fleet over TLS: at rest, under slow queries, restarted, and overloaded."""

import argparse
import itertools
import json
import os
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import closing

from faulting import EVER, alerting_fleet, stored
from harness import BIN, TARGETS, Lab
from load.record import recording
from measuring import MEGABYTE, cpu_time, in_new_lab, peak_memory, spread

FLUSH = 10
HOUR_OF_BATCHES = 360
CRASHING_HOSTS = 20
OUTAGE = 15  # by then the back-off of the polls is at its longest
# Each pattern is tried on each frame, which keeps a thread busy for many seconds.
SLOW_FILTERS = [*EVER, *[word for _ in range(64) for word in (
    "--ignore", "|".join(f"*?q{number}"[:4] for number in range(200)))]]
AIMS = {
    "Acknowledgement, 99th percentile, ms": "250",
    "Under four slow queries: acknowledgement, 99th percentile, ms": "250",
    "Under four slow queries: slowest alert, s": "5",
    "While a snapshot is held for 20 s, and after: 99th percentile, ms": "250",
    "Restart: all back after, s": "180",
    "Restart: slowest alert after its host's return, s": "5",
    "Draining: acknowledgement of current batches, 99th percentile, ms": "250",
    "Draining: slowest alert, s": "5",
    "Peak memory before the restart, MB": "1,000",
    "Peak memory after it, MB": "1,000",
}


class Fleet:
    def __init__(self, lab: Lab, agents: int):
        self.agents, self.aggregator = agents, alerting_fleet(lab, scheme="tls+tcp")
        self.swarm = lab.start(TARGETS / "swarm", self.aggregator.url, self.aggregator.data / "agent.token", agents,
                               1000 * FLUSH, recording(), env={"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"})
        os.sched_setaffinity(self.swarm.pid, sorted(os.sched_getaffinity(0))[-1:])
        self.await_all_back()

    def tell(self, line: str = "") -> dict:
        self.swarm.send_line(line)
        answer = self.swarm.read_line()
        assert answer, self.swarm.log()
        return json.loads(answer)

    def await_counts(self, condition: Callable[[dict], bool]) -> dict:
        deadline = time.monotonic() + 300
        for turn in itertools.count(1):
            if condition(counts := self.tell()):
                break
            assert time.monotonic() < deadline, counts
            if turn % 25 == 0:
                print(counts, file=sys.stderr)
            time.sleep(0.2)
        return counts

    def await_all_back(self) -> None:
        self.await_counts(lambda counts: counts["connected"] == counts["polling"] == self.agents)

    def watch(self, seconds: float) -> dict:
        """What happens in that time. Counts are for each second."""
        pids = {"cpu": self.aggregator.process.pid, "own_cpu": self.swarm.pid}

        def read() -> dict:
            return {**self.tell("waits"), **{key: cpu_time(pid) for key, pid in pids.items()}, "at": time.monotonic()}
        before = read()
        time.sleep(seconds)
        after = read()
        keys = "cpu", "own_cpu", "batches", "backlog", "refusals", "failures"
        result = {**after, **{key: (after[key] - before[key]) / (after["at"] - before["at"]) for key in keys}}
        print({key: value for key, value in result.items() if key != "crash_ready"}, file=sys.stderr)
        return result

    def crash(self) -> None:
        self.alerts_before = len(self.alerts())
        self.tell(f"crash {self.agents // CRASHING_HOSTS}")

    def alerts(self) -> list[dict]:
        return [call for call in self.aggregator.webhook.calls if call["type"] == "crash.new"]

    def slowest_alert(self) -> float:
        self.await_counts(lambda counts: counts["crashes"] <= len(self.alerts()) >= self.alerts_before + CRASHING_HOSTS
                          and counts["crashes"] >= self.alerts_before + CRASHING_HOSTS)
        ready, asleep = self.tell("waits")["crash_ready"], time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()
        return max(call["arrived"] + asleep - ready[call["details"]["host"]]
                   for call in self.alerts()[self.alerts_before:])


def across(windows: list[dict], key: str | Callable[[dict], float], scale: float = 1, digits: int = 0) -> str:
    return spread([key(window) if callable(key) else window[key] for window in windows], scale, digits)


def at_rest(fleet: Fleet, rounds: int) -> dict:
    fleet.watch(FLUSH)
    fleet.await_counts(lambda counts: counts["sealed"] - counts["batches"] < fleet.agents / 20)
    windows = [fleet.watch(FLUSH) for _ in range(rounds)]
    return {"Calls that failed or were refused, at rest":
            f"{sum(w['failures'] + w['refusals'] for w in windows) * FLUSH:,.0f}",
            "Batches stored each second": across(windows, "batches"),
            "Acknowledgement, median, ms": across(windows, "wait_50"),
            "Acknowledgement, 99th percentile, ms": across(windows, "wait_99"),
            "Aggregator's CPU, % of a core": across(windows, "cpu", 100),
            "Aggregator's CPU for a batch, with its share of the polls, µs":
                across(windows, lambda window: window["cpu"] / window["batches"], 1e6),
            "Generator's CPU, % of a core": across(windows, "own_cpu", 100)}


def under_queries(fleet: Fleet, lab: Lab, rounds: int) -> dict:
    aggregator = fleet.aggregator
    options = [*SLOW_FILTERS, "--server", aggregator.url, "--timeout", "5m",
               "--token-file", aggregator.data / "reader.token"]
    queries = [lab.start("sh", "-c", 'while "$@" >/dev/null; do :; done', "sh", BIN / "fleetstack", name, *options)
               for name in ("top", "stacks") * 2]
    windows = [fleet.watch(FLUSH) for _ in range(rounds)]
    fleet.crash()
    alert = fleet.slowest_alert()
    for query in queries:
        assert query.poll() is None, query.log()
        query.kill_group()
    return {"Under four slow queries: acknowledgement, median, ms": across(windows, "wait_50"),
            "Under four slow queries: acknowledgement, 99th percentile, ms": across(windows, "wait_99"),
            "Under four slow queries: slowest alert, s": f"{alert:.2f}"}


def under_snapshot(fleet: Fleet) -> dict:
    """As a backup holds one. The last window is the one in which the log is worked off."""
    with closing(sqlite3.connect(fleet.aggregator.data / "fleetstack.db")) as store:
        store.executescript("BEGIN; SELECT count(*) FROM hosts")
        windows = [fleet.watch(FLUSH) for _ in range(2)]
    windows.append(fleet.watch(FLUSH))
    return {"While a snapshot is held for 20 s, and after: 99th percentile, ms": across(windows, "wait_99"),
            "Peak memory before the restart, MB": f"{peak_memory(fleet.aggregator.process.pid) / MEGABYTE:,.0f}"}


def restarted(fleet: Fleet, rounds: int) -> dict:
    fleet.aggregator.kill()
    fleet.await_counts(lambda counts: not counts["connected"] and not counts["polling"])
    fleet.tell(f"backlog {HOUR_OF_BATCHES}")
    fleet.crash()
    time.sleep(OUTAGE)
    start = time.monotonic()
    fleet.aggregator.start()
    fleet.await_all_back()
    figures = {"Restart: all back after, s": f"{time.monotonic() - start:.0f}",
               "Restart: slowest alert after its host's return, s": f"{fleet.slowest_alert():.2f}"}
    windows = [fleet.watch(FLUSH) for _ in range(rounds)]
    fleet.crash()
    rate = sum(window["backlog"] for window in windows) / rounds
    return {**figures, "Draining: batches of the backlog each second": across(windows, "backlog"),
            "Draining: the whole backlog at the mean rate, minutes":
            f"{fleet.agents * HOUR_OF_BATCHES / rate / 60:.0f}",
            "Draining: acknowledgement of current batches, 99th percentile, ms": across(windows, "wait_99"),
            "Draining: slowest alert, s": f"{fleet.slowest_alert():.2f}",
            "Draining: calls refused each second": across(windows, "refusals"),
            "Draining: aggregator's CPU, % of a core": across(windows, "cpu", 100),
            "Draining: generator's CPU, % of a core": across(windows, "own_cpu", 100),
            "Peak memory after it, MB": f"{peak_memory(fleet.aggregator.process.pid) / MEGABYTE:,.0f}"}


def measure(lab: Lab, agents: int, rounds: int) -> dict:
    fleet = Fleet(lab, agents)
    return {**at_rest(fleet, rounds), **under_queries(fleet, lab, rounds), **under_snapshot(fleet),
            **restarted(fleet, rounds)}


def overloaded(lab: Lab, agents: int, batches: int) -> str:
    """All offer a backlog at one moment, and it is sent to its end."""
    fleet = Fleet(lab, agents)
    start = time.monotonic()
    fleet.tell(f"backlog {batches}")
    fleet.tell("stop")
    sent = fleet.await_counts(lambda counts: counts["finished"] == agents)
    seconds = time.monotonic() - start
    assert sent["batches"] == sent["sealed"] and stored(fleet.aggregator)[0] == sent["samples"]
    return (f"Overload: {agents:,} agents offered {agents * batches:,} batches at one moment. {sent['refusals']:,} "
            f"calls were refused, and after {seconds:.0f} s the store had each of the {sent['samples']:,} samples "
            "once.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="windows of 10 s for each spread")
    parser.add_argument("--agents", type=int, nargs="*", default=[1000, 10000], metavar="N")
    parser.add_argument("--no-overload", action="store_true")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    columns = [in_new_lab(lambda lab: measure(lab, agents, options.rounds)) for agents in options.agents]
    if columns:
        print("| |" + "".join(f" {agents:,} agents |" for agents in options.agents) + " Aim |")
        print("|---|" + "--:|" * (len(columns) + 1))
        for row in columns[0]:
            print(f"| {row} |" + "".join(f" {column[row]} |" for column in columns) + f" {AIMS.get(row, '')} |")
    if not options.no_overload:
        print("\n" + in_new_lab(lambda lab: overloaded(lab, 1000, 30)))


if __name__ == "__main__":
    main()
