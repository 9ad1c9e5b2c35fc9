"""The first named stack from a program of 200 MB, beside `perf script`, and the samples that are lost meanwhile."""

import argparse
import os
import subprocess
import time

from giant import NAMESPACE, giant
from harness import TARGETS, in_cgroup, names
from measuring import MEGABYTE, cpu_time, in_new_lab, peak_memory, spread

POLLING = 0.02


def prepare(is_cold):
    with open(giant(), "rb") as file:
        if is_cold:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        else:
            while file.read(MEGABYTE):
                pass


def measure_agent(lab, hz, is_cold):
    """The agent already samples another busy program. From the giant's start until the aggregator has its stack."""
    cgroup, fleet = lab.cgroup(), lab.aggregator()
    lab.start(*in_cgroup(cgroup), TARGETS / "shop")
    agent = fleet.agent("--cgroup", cgroup, hz=hz, detailed=True)
    fleet.await_samples(5)
    prepare(is_cold)
    start, cpu, memory = time.monotonic(), cpu_time(agent.pid), peak_memory(agent.pid)
    lab.start(*in_cgroup(cgroup), giant())

    def has_arrived():
        stacks = fleet.query("stacks", "--limit", 3, "--service", "giant")["stacks"]
        return any(stack["complete"] and NAMESPACE in "".join(names(stack["frames"])) for stack in stacks)
    while not has_arrived():
        assert time.monotonic() - start < 60, agent.log()
        time.sleep(POLLING)
    result = {"time": time.monotonic() - start, "cpu": cpu_time(agent.pid) - cpu,
              "memory": peak_memory(agent.pid) - memory}
    time.sleep(0.5)
    agent.stop()
    return {**result, "lost": fleet.coverage()["lost"]}


def measure_perf(lab, is_cold):
    """Of `perf script` alone, on a recording that is ready, until it prints a frame with a name."""
    data = lab.new_path("perf.data")
    lab.run("perf", "record", "-e", "cpu-clock", "-F", 99, "--call-graph", "dwarf", "--no-buildid", "--no-bpf-event",
            "-o", data, "--", "timeout", 0.2, giant())
    prepare(is_cold)
    start = time.monotonic()
    with subprocess.Popen(["stdbuf", "-oL", "perf", "script", "--no-inline", "-i", data], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, text=True) as perf:
        assert any(NAMESPACE in line for line in perf.stdout)
        elapsed = time.monotonic() - start
        perf.stdout.read()
    return elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="each takes about 15 seconds")
    rounds = parser.parse_args().rounds
    print(f"| First named stack from {giant().stat().st_size // MEGABYTE} MB | Agent, ms | Its CPU, ms "
          "| Its memory grows by, MB | Samples lost | `perf script`, ms | Aim |\n|---|---|---|---|---|---|---|")
    for is_cold in False, True:
        runs = [[in_new_lab(lambda lab: measure_perf(lab, is_cold)),
                 *(in_new_lab(lambda lab: measure_agent(lab, hz, is_cold)) for hz in (19, 999))] for _ in range(rounds)]
        perf, *agents = zip(*runs)
        for hz, results in zip((19, 999), agents):
            times, cpu, memory, lost = zip(*(result.values() for result in results))
            print(f"| {hz} Hz, {'from disk' if is_cold else 'in the page cache'} | {spread(times, 1e3, 0)} "
                  f"| {spread(cpu, 1e3, 0)} | {max(memory) / MEGABYTE:.1f} | {sum(lost)} | {spread(perf, 1e3, 0)} "
                  "| faster, and 0 lost |", flush=True)


if __name__ == "__main__":
    main()
