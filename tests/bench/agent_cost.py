"""The agent's CPU per sample beside perf's, and its memory."""

import argparse
import os
import subprocess
import time

from harness import TARGETS, Nginx, tracer_of, until
from measuring import MEGABYTE, cpu_time, in_new_lab, peak_memory, spread

HZ = 999
WINDOW = 10


def measure_agent(lab, pid, hz):
    """From one flush to the next, at the default interval. The first interval warms the caches."""
    fleet = lab.aggregator()
    agent = lab.start(*fleet.agent_command("--pid", pid, "--hz", hz))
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
          f"| {spread(ratios, 1, 0)} | {max(run['memory'] for run in agent) / MEGABYTE:.1f} "
          f"| {min(run['whole'] for run in agent):.2%} | {sum(run['lost'] for run in agent)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each takes about a minute and a half")
    rounds = parser.parse_args().rounds
    print(f"| At {HZ} Hz | Agent, µs a sample | perf, µs a sample | perf / agent | Agent memory, MB "
          "| Whole stacks | Lost |\n|---|---|---|---|---|---|---|")
    compare("nginx under wrk", start_nginx, rounds)
    compare("C++, 35 frames", start_shop, rounds)

    usual = [in_new_lab(lambda lab: measure_agent(lab, start_nginx(lab)[0], 19)) for _ in range(rounds)]
    print("\n| nginx under wrk, at the defaults | Measured |\n|---|---|")
    print(f"| Agent CPU, percent of one core | {spread([run['load'] for run in usual], 100, 3)} |")
    print(f"| Agent CPU, µs a sample | {spread([run['cost'] for run in usual], 1e6, 0)} |")
    print(f"| Agent memory, MB | {max(run['memory'] for run in usual) / MEGABYTE:.1f} |")


if __name__ == "__main__":
    main()
