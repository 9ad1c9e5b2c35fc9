"""What ingestion, roll-ups and queries cost on a cluster of one and of two shards, beside SQLite."""

import argparse
import base64
import re
import sys
import time
import urllib.request
from collections.abc import Callable

from clustering import AGGREGATOR, Trial
from harness import Aggregator, Lab
from measuring import MEGABYTE, cpu_time, in_new_lab, peak_memory, spread
from store_cost import FLUSH, HOUR, START, Store, Swarm, moment

HOSTS, AGENTS = 50, 300
BATCHES = HOSTS * HOUR // FLUSH
PARTS = {"aggregator": "aggregator", "ClickHouse": "clickhouse", "ZooKeeper": "zookeeper", "PostgreSQL": "postgres"}
QUERIES = {"`top`, the hour": ("top", 0, HOUR), "`top`, 2 minutes": ("top", 0, 120),
           "`top`, the hour of one host": ("top", 0, HOUR, "--host", "host-00007"),
           "`flame`, the hour": ("flame", 0, HOUR), "`top --by host`, the hour": ("top", 0, HOUR, "--by", "host")}


def with_children(pid: int) -> float:
    """PostgreSQL has a process for each connection."""
    with open(f"/proc/{pid}/task/{pid}/children") as children, open(f"/proc/{pid}/stat") as status:
        ended = sum(map(int, status.read().rpartition(")")[2].split()[13:15])) / 100
        return ended + sum(cpu_time(int(process)) for process in [pid, *children.read().split()])


class Setup:
    """One aggregator, on a trial's databases or else on SQLite."""

    def __init__(self, lab: Lab, trial: Trial | None):
        self.lab, self.trial = lab, trial
        self.fleet: Aggregator | None = None

    def read_cpu(self) -> dict[str, float]:
        times = {path.stem: (with_children if path.stem == "postgres" else cpu_time)(int(path.read_text()))
                 for path in (self.trial.dir.glob("*.pid") if self.trial else [])}
        return {**times, "aggregator": cpu_time(self.fleet.process.pid) if self.fleet else 0}

    def measure(self, work: Callable[[], object]) -> dict:
        """The seconds that it takes, and those of CPU by the start of a part's name."""
        start, before = time.monotonic(), self.read_cpu()
        result = work()
        used = {name: value - before[name] for name, value in self.read_cpu().items()}
        sums = {prefix: sum(value for name, value in used.items() if name.startswith(prefix))
                for prefix in ["", *PARTS.values()]}
        return {**sums, "wall": time.monotonic() - start, "result": result}

    def ask(self, sql: str, shard: int = 1) -> int:
        url = re.findall(r"^clickhouse = (.*)", self.trial.settings(), re.M)[2 * (shard - 1)]
        secret = base64.b64encode(b"fleetstack:" + (self.trial.dir / "password").read_bytes().strip())
        request = urllib.request.Request(f"{url}/?database=fleetstack", sql.encode(),
                                         {"Authorization": "Basic " + secret.decode()})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return int(answer.read() or 0)


def load(setup: Setup, store: Store, shards: int) -> dict:
    lab, config = setup.lab, setup.trial.dir / "databases.conf"
    source = store.serve(lab)
    source.process.stop()
    copying = setup.measure(lambda: lab.start(AGGREGATOR, "migrate", source.data, "--config", config).wait())
    assert copying["result"] == 0

    def roll_up() -> None:
        setup.fleet = lab.aggregator("--config", config, scheme="tls+tcp")
        while setup.ask("SELECT uniqExact(source) FROM all_sums WHERE tier = 3") < HOSTS:
            time.sleep(0.5)
    rolling = setup.measure(roll_up)

    def size(condition: str) -> int:
        return sum(setup.ask(f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND {condition}", shard + 1)
                   for shard in range(shards))
    sizes = {"batches": "table = 'batches'", "sums over 5 minutes": "table = 'sums' AND partition LIKE '(0,1,%'",
             "sums over hours": "table = 'sums' AND partition LIKE '(0,2,%'",
             "stacks and frames": "table = 'definitions'"}
    return {"`migrate`, batches a second": f"{BATCHES / copying['wall']:,.0f}",
            "Roll-ups: CPU of ClickHouse for a batch, ms": f"{rolling['clickhouse'] / BATCHES * 1e3:.2f}",
            **{f"One replica's bytes for a sample: {name}": f"{size(condition) / store.totals['samples']:.2f}"
               for name, condition in sizes.items()}}


def query(setup: Setup, store: Store, rounds: int) -> dict:
    figures = {}
    for name, (command, since, length, *options) in QUERIES.items():
        options += ["--since", moment(START + since), "--until", moment(START + since + length)]
        options += ["-o", setup.lab.dir / "flame.html"] if command == "flame" else []
        first, *runs = (setup.measure(lambda: setup.fleet.query(command, *options)) for _ in range(1 + rounds))
        if length == HOUR and "--host" not in options and "--by" not in options:
            assert all(run["result"]["coverage"]["samples"] == store.totals["samples"] for run in runs)
        if not figures:
            figures[f"{name}, first after a start: ms"] = f"{first['wall'] * 1e3:,.0f}"
        figures[f"{name}: ms"] = spread([run["wall"] for run in runs], 1e3, 0)
        figures[f"{name}: CPU of all, ms"] = spread([run[""] for run in runs], 1e3, 0)
    return figures


def ingest(setup: Setup, _: Store, rounds: int) -> dict:
    swarm = Swarm(setup.lab, setup.fleet, AGENTS)

    def watch() -> dict:
        before = swarm.tell("waits")
        window = setup.measure(lambda: time.sleep(FLUSH))
        after = swarm.tell("waits")
        return {**after, **window, **{key: after[key] - before[key] for key in ("batches", "failures")}}

    def describe(title: str, windows: list[dict]) -> dict:
        return {f"{title}: batches a second": spread([window["batches"] / window["wall"] for window in windows], 1, 0),
                **{f"{title}: CPU of {name} for a batch, ms":
                   spread([window[prefix] / window["batches"] for window in windows], 1e3, 2)
                   for name, prefix in PARTS.items() if windows[0][prefix]}}
    while (counts := swarm.tell())["connected"] < AGENTS or counts["sealed"] - counts["batches"] > AGENTS / 10:
        time.sleep(0.5)
    steady = [watch() for _ in range(rounds)]
    assert not any(window["failures"] for window in steady)
    figures = describe(f"{AGENTS:,} agents", steady)
    for name, key in ("median", "wait_50"), ("99th percentile", "wait_99"):
        figures[f"{AGENTS:,} agents: acknowledgement, {name}, ms"] = spread([window[key] for window in steady], 1, 0)
    swarm.tell("backlog 200")
    figures |= describe("With a backlog", [watch() for _ in range(rounds)])
    return {**figures, "Aggregator's peak memory, MB": f"{peak_memory(setup.fleet.process.pid) / MEGABYTE:,.0f}"}


def measure(lab: Lab, shards: int, arguments: argparse.Namespace) -> dict:
    trial = Trial(lab, lab.dir, ["--shards", shards, "--aggregators", 0]) if shards else None
    if trial:
        trial.await_ready()
    setup, store = Setup(lab, trial), Store("fine", HOSTS, [(HOUR, FLUSH)])
    figures = load(setup, store, shards) if trial else {}
    setup.fleet = setup.fleet or store.serve(lab)
    for name, part in ("query", query), ("ingest", ingest):
        figures |= part(setup, store, arguments.rounds) if name in arguments.only else {}
        print(shards, figures, file=sys.stderr, flush=True)
    if trial:
        setup.fleet.process.stop()
        trial.process.stop()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--shards", type=int, nargs="+", default=[1, 2, 0], help="of two replicas each; 0 is SQLite")
    parser.add_argument("--only", nargs="*", choices=["query", "ingest"], default=["query", "ingest"])
    arguments = parser.parse_args()
    columns = {f"{shards} × 2 servers" if shards else "SQLite": in_new_lab(lambda lab: measure(lab, shards, arguments))
               for shards in arguments.shards}
    print("| |" + "".join(f" {name} |" for name in columns) + "\n|---|" + "--:|" * len(columns))
    for row in next(iter(columns.values())):
        print(f"| {row} |" + "".join(f" {column.get(row, '')} |" for column in columns.values()))


if __name__ == "__main__":
    main()
