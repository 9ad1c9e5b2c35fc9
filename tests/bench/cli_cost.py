"""How long the CLI takes from its start to its exit, for a small answer, beside `perf report --stdio`."""

import argparse
import os
import statistics
import time

from harness import BIN, TARGETS
from measuring import in_new_lab

AIM = 20
QUIET = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0), (os.POSIX_SPAWN_DUP2, 1, 2)]


def run(lab, command):
    """Its time by the clock, and its CPU time."""
    words, env = list(map(str, command)), {**os.environ, **lab.env}
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(words[0], words, env, file_actions=QUIET), 0)
    assert status == 0, f"{words} failed"
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


def top_command(lab, pid, scheme):
    """Of an aggregator that has about 500 samples."""
    fleet = lab.aggregator(scheme=scheme)
    agent = fleet.attach(pid, detailed=True)
    fleet.await_samples(500)
    agent.stop()
    return [BIN / "fleetstack", "top", "--server", fleet.url, "--token-file", fleet.data / "reader.token"]


def measure(lab, rounds):
    shop, data = lab.start(TARGETS / "shop"), lab.new_path("perf.data")
    commands = {"`fleetstack top`, over TLS": top_command(lab, shop.pid, "tls+tcp"),
                "`fleetstack top`, over plain TCP": top_command(lab, shop.pid, "tcp"),
                "`fleetstack --version`": [BIN / "fleetstack", "--version"],
                "`perf report --stdio`": ["perf", "report", "--stdio", "-i", data]}
    lab.run("perf", "record", "-e", "cpu-clock", "-F", 997, "--no-buildid", "--no-bpf-event", "-o", data,
            "-p", shop.pid, "--", "sleep", 0.5)
    shop.stop()
    runs = [[run(lab, command) for command in commands.values()] for _ in range(rounds)]
    print("| Start to exit, ms | Median | Fastest | 95th percentile | Its CPU time | Aim |\n|---|---|---|---|---|---|")
    for name, results in zip(commands, zip(*runs)):
        times, cpu = zip(*results)
        cells = statistics.median(times), min(times), statistics.quantiles(times, n=20)[-1], statistics.median(cpu)
        print(f"| {name} | {' | '.join(f'{1000 * cell:.1f}' for cell in cells)} |{f' {AIM}' * ('TLS' in name)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100, help="each takes about a tenth of a second")
    rounds = parser.parse_args().rounds
    in_new_lab(lambda lab: measure(lab, rounds))


if __name__ == "__main__":
    main()
