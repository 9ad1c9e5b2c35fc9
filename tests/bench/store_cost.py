"""The store's bytes for a sample, and the time of queries over much data, each also at a tenth of the size."""

import argparse
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

from harness import TARGETS, Aggregator, Lab, until
from load.record import SUBJECTS, recording
from measuring import MEGABYTE, cpu_time, in_new_lab, peak_memory, spread

FLUSH, MINUTE, HOUR, DAY = 10, 60, 3600, 86400
START = 1767225600  # a midnight
STORES = Path(os.environ.get("FLEETSTACK_STORES", TARGETS / "stores"))
REPEATS = 3
# Pieces of time, each with the length of its batches. An answer is read from the fewest rows that cover its range, so
# only the ends, which cut a roll-up, need fine ones.
WHOLE_DAY = [(DAY, FLUSH)]
CUT_HOUR = [(150, FLUSH), (55 * MINUTE, 5 * MINUTE), (150, FLUSH)]
CUT_MONTH = [(12 * HOUR, HOUR), (29 * DAY, DAY), (12 * HOUR, HOUR)]
STORMS = [(50 * 12000, 12000)]


def moment(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


class Store:
    """Filled once, and kept. Remove its folder after a change to what is stored."""

    def __init__(self, name: str, hosts: int, pieces: list[tuple[int, int]], kind: str = "profiles", service: str = ""):
        self.folder, self.hosts = STORES / f"{name}-{hosts}", hosts
        since = START + (pieces[0][0] if len(pieces) > 1 else 0)
        self.filters = ["--since", moment(since - DAY * (kind == "deaths")),
                        "--until", moment(since + sum(length for length, _ in pieces))]
        self.filters += ["--service", service] if service else []
        if not (self.folder / "totals.json").exists():
            chosen = (sorted(SUBJECTS).index(service), len(SUBJECTS)) if service else (0, 1)
            self.fill([kind, *chosen, hosts], since, pieces)
        self.totals = json.loads((self.folder / "totals.json").read_text())

    def fill(self, words: list, start: int, pieces: list[tuple[int, int]]) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        totals: Counter = Counter()
        for length, step in pieces:
            command = [TARGETS / "store-filler", recording(), self.folder, *words, start, start + length, step]
            totals.update(json.loads(subprocess.check_output(list(map(str, command)))))
            start += length
        (self.folder / "totals.json").write_text(json.dumps(totals))

    def size(self) -> int:
        return sum(file.stat().st_size for file in self.folder.glob("fleetstack.db*"))

    def serve(self, lab: Lab, *options: str) -> Aggregator:
        fleet = lab.aggregator(scheme="tls+tcp")
        fleet.process.stop()
        for file in fleet.data.glob("fleetstack.db*"):
            file.unlink()
        shutil.copy(self.folder / "fleetstack.db", fleet.data)
        os.sync()
        fleet.options = options
        fleet.start()
        return fleet


class Swarm:
    def __init__(self, lab: Lab, fleet: Aggregator, agents: int):
        self.agents = agents
        self.process = lab.start(TARGETS / "swarm", fleet.url, fleet.data / "agent.token", agents, 1000 * FLUSH,
                                 recording())

    def tell(self, line: str = "") -> dict:
        self.process.send_line(line)
        return json.loads(self.process.read_line())

    def await_all(self) -> None:
        time.sleep(1)
        until(lambda: self.tell()["polling"] == self.agents, "the agents to connect")
        self.tell("waits")


def time_query(fleet: Aggregator, store: Store, command: str) -> tuple[float, float]:
    """From the CLI's start to its exit; and the aggregator's CPU time meanwhile."""
    output = ["-o", fleet.lab.dir / "flame.html"] if command == "flame" else []
    start, cpu = time.monotonic(), cpu_time(fleet.process.pid)
    answer = fleet.query(command, *store.filters, *output)
    times = time.monotonic() - start, cpu_time(fleet.process.pid) - cpu
    if command == "crashes":
        assert answer["scope"]["total"] > 100
    else:
        assert (answer["coverage"]["samples"], answer["coverage"]["hosts"]) == (store.totals["samples"], store.hosts)
    return times


def measure(lab: Lab, store: Store, commands: list[str], ingests: bool, rounds: int) -> dict:
    """Each round of each command has an aggregator that has just started."""
    fleet = store.serve(lab)
    swarm = Swarm(lab, fleet, store.hosts) if ingests else None
    found: dict = {command: {"first": [], "again": [], "cpu": [], "memory": 0} for command in commands}
    for command in commands * rounds:
        if swarm:
            swarm.await_all()
        (first, _), *again = (time_query(fleet, store, command) for _ in range(1 + REPEATS))
        found[command]["first"].append(first)
        found[command]["again"] += [wall for wall, _ in again]
        found[command]["cpu"] += [cpu for _, cpu in again]
        found[command]["memory"] = max(found[command]["memory"], peak_memory(fleet.process.pid))
        if swarm:
            print(store.folder.name, command, swarm.tell("waits"), file=sys.stderr)
        fleet.process.stop()
        fleet.start()
    return found


def report_queries(title: str, stores: list[Store], aims: dict[str, int], rounds: int, ingests: bool = False) -> None:
    found = [in_new_lab(lambda lab: measure(lab, store, list(aims), ingests, rounds)) for store in stores]
    for command, aim in aims.items():
        for store, figures in zip(stores, (each[command] for each in found)):
            print(f"| `{command}`, {title.format(hosts=store.hosts, **store.totals)} "
                  f"| {f'{aim:,}' if store is stores[0] else ''} | {spread(figures['again'], 1e3, 0)} "
                  f"| {spread(figures['first'], 1e3, 0)} | {figures['memory'] / MEGABYTE:,.0f} |", flush=True)


def count_old_batches(fleet: Aggregator) -> int:
    with closing(sqlite3.connect(fleet.data / "fleetstack.db")) as rows:
        return rows.execute("SELECT count(*) FROM samples WHERE time < ?", [(START + DAY) * 10 ** 9]).fetchone()[0]


def measure_retention(lab: Lab, store: Store, agents: int, *options: str) -> dict:
    """The waits for acknowledgements once all agents are up to date, and how many old batches go in that time."""
    fleet = store.serve(lab, *options)
    swarm = Swarm(lab, fleet, agents)
    swarm.await_all()
    until(lambda: (counts := swarm.tell())["sealed"] - counts["batches"] < agents / 100, "them to catch up")
    before = count_old_batches(fleet)
    swarm.tell("waits")
    time.sleep(FLUSH)
    return {**swarm.tell("waits"), "removed": before - count_old_batches(fleet)}


def disk(_: int) -> None:
    print("| A day, in batches of 10 s | Aim | Bytes a sample | Samples | Store, MB |\n|---|---|---|---|---|")
    for hosts in 100, 10:
        store = Store("day", hosts, WHOLE_DAY)
        print(f"| {hosts} hosts | {'2' * (hosts == 100)} | {store.size() / store.totals['samples']:.2f} "
              f"| {store.totals['samples']:,} | {store.size() / MEGABYTE:,.0f} |", flush=True)


def retention(_: int) -> None:
    print("| Acknowledgements, ms | Median | 99th percentile | Batches thinned each second |\n|---|---|---|---|")
    store = Store("day", 100, WHOLE_DAY)
    for agents in 1000, 10000:
        for name, options in ("without retention", ()), ("while it thins", ("--keep-minutes", "1h")):
            waits = in_new_lab(lambda lab: measure_retention(lab, store, agents, *options))
            assert bool(waits["removed"]) == bool(options), "retention has not begun, or has ended"
            print(f"| {agents:,} agents, {name} | {waits['wait_50']} | {waits['wait_99']} "
                  f"| {waits['removed'] / FLUSH:,.0f} |", flush=True)


def hour(rounds: int) -> None:
    report_queries("{hosts:,} hosts × 1 hour, ingesting", [Store("hour", hosts, CUT_HOUR) for hosts in (1000, 100)],
                   {"top": 200, "flame": 500}, rounds, ingests=True)


def month(rounds: int, service: str) -> None:
    stores = [Store(service, hosts, CUT_MONTH, service=service) for hosts in (20, 2)]
    report_queries(service + " on {hosts} hosts × 30 days", stores, {"top": 1000}, rounds)


def crashes(rounds: int) -> None:
    report_queries("{deaths:,} deaths", [Store("deaths", hosts, STORMS, "deaths") for hosts in (1000, 100)],
                   {"crashes": 100}, rounds)


PARTS = {"disk": disk, "retention": retention, "hour": hour, "nginx": lambda rounds: month(rounds, "nginx"),
         "kestrel": lambda rounds: month(rounds, "kestrel"), "crashes": crashes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=PARTS, action="append", help="filling all stores takes 20 minutes")
    arguments = parser.parse_args()
    subprocess.run([TARGETS / "store-filler", recording()], check=True)
    heading = "\n| Query, ms | Aim | Repeated | First after a start | Peak memory, MB |\n|---|---|---|---|---|"
    for name in arguments.only or PARTS:
        if name in ("disk", "retention"):
            print()
        elif heading:
            print(heading)
            heading = ""
        PARTS[name](arguments.rounds)


if __name__ == "__main__":
    main()
