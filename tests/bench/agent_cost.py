"""The agent's CPU per sample beside perf's, and its share of a busy host at the defaults."""

import argparse
import os
import subprocess
import time

from harness import TARGETS, Nginx, in_cgroup, tracer_of, until
from measuring import MEGABYTE, cpu_time, in_new_lab, peak_memory, spread

HZ = 999
WINDOW = 10
PROCESSES = 20


def measure_agent(lab, pid, hz, selector=None):
    """From one flush to the next, at the default interval. The first interval warms the caches."""
    fleet = lab.aggregator()
    agent = lab.start(*fleet.agent_command(*(selector or ("--pid", pid)), "--hz", hz))
    processes = [agent.pid, until(lambda: tracer_of(pid), "the tracer")]

    def after_next_flush(samples):
        time.sleep(WINDOW - 1)
        until(lambda: fleet.coverage()["samples"] > samples, "a flush")
        return fleet.coverage(), sum(map(cpu_time, processes))
    first, start = after_next_flush(0)
    second, end = after_next_flush(first["samples"])
    memory = sum(map(peak_memory, processes))
    agent.stop()
    fleet.process.stop()
    return {"cost": (end - start) / (second["samples"] - first["samples"]), "load": (end - start) / WINDOW,
            "memory": memory, "whole": 1 - second["truncated"] / second["samples"], "lost": second["lost"]}


def cpu_of_command(*command):
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    return usage.ru_utime + usage.ru_stime


def measure_perf(lab, pids):
    """The difference between a long and a short recording, so that perf's start-up counts as little as ours."""
    def record(seconds):
        data = lab.new_path("perf.data")
        cpu = cpu_of_command("perf", "record", "-e", "cpu-clock", "-F", HZ, "--call-graph", "dwarf", "--no-buildid",
                             "-o", data, "-p", ",".join(map(str, pids)), "--", "sleep", seconds)
        cpu += cpu_of_command("perf", "script", "--no-inline", "-i", data)
        samples = lab.run("perf", "script", "-F", "tid", "--hide-call-graph", "-i", data).stdout.count("\n")
        data.unlink()
        return cpu, samples
    (short_cpu, short_samples), (long_cpu, long_samples) = record(1), record(1 + WINDOW)
    return (long_cpu - short_cpu) / (long_samples - short_samples)


def start_nginx(lab):
    server = Nginx(lab)
    server.load()
    return [server.process.pid, *server.workers()]


def start_shop(lab):
    return [lab.start(TARGETS / "shop").pid]


def compare(name, start, rounds):
    def one_round(lab):
        pids = start(lab)
        return measure_agent(lab, pids[0], HZ), measure_perf(lab, pids)
    agent, perf = zip(*(in_new_lab(one_round) for _ in range(rounds)))
    ratios = [theirs / ours["cost"] for ours, theirs in zip(agent, perf)]
    print(f"| {name} | {spread([run['cost'] for run in agent], 1e6, 1)} | {spread(perf, 1e6, 0)} "
          f"| {spread(ratios, 1, 0)} | 25 | {max(run['memory'] for run in agent) / MEGABYTE:.1f} "
          f"| {min(run['whole'] for run in agent):.2%} | {sum(run['lost'] for run in agent)} |", flush=True)


def measure_busy_host(lab, option):
    """nginx under wrk, a C++ program for each core, and sleepers to make up the number."""
    cgroup, shop = lab.cgroup(), lab.copy("shop")
    server = Nginx(lab, in_cgroup(cgroup))
    server.load()
    busy = [lab.start(*in_cgroup(cgroup), shop).pid for _ in range(os.cpu_count())]
    asleep = [lab.start(*in_cgroup(cgroup), "sleep", 900).pid for _ in range(PROCESSES - 3 - len(busy))]

    def by_pid(pids):
        return [word for pid in [server.process.pid, *pids] for word in ("--pid", pid)]
    selectors = {"--cgroup": [option, cgroup], "--match": [option, shop.name, *by_pid(asleep)]}
    return measure_agent(lab, server.process.pid, 19, selectors[option])


def compare_samples(rounds):
    print(f"| At {HZ} Hz | Agent, µs a sample | perf, µs a sample | perf / agent | Aim | Agent memory, MB "
          "| Whole stacks | Lost |\n|---|---|---|---|---|---|---|---|")
    compare("nginx under wrk", start_nginx, rounds)
    compare("C++, 35 frames", start_shop, rounds)


def measure_defaults(rounds):
    print(f"\n| {PROCESSES} processes at 19 Hz, every core busy | Agent CPU, % of the host | Aim | µs a sample "
          "|\n|---|---|---|---|")
    options = ["--cgroup", "--match"]
    results = [[in_new_lab(lambda lab: measure_busy_host(lab, option)) for option in options] for _ in range(rounds)]
    for option, runs in zip(options, zip(*results)):
        print(f"| By `{option}` | {spread([run['load'] for run in runs], 100 / os.cpu_count(), 3)} | 0.1 "
              f"| {spread([run['cost'] for run in runs], 1e6, 0)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each takes about a minute and a half")
    parser.add_argument("--only", choices=["sample", "defaults"], help="one of the tables")
    options = parser.parse_args()
    if options.only != "defaults":
        compare_samples(options.rounds)
    if options.only != "sample":
        measure_defaults(options.rounds)


if __name__ == "__main__":
    main()
