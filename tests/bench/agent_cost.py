"""The agent's CPU per sample beside perf's, its memory, and the time from a crash to its webhook."""

import argparse
import os
import re
import statistics
import subprocess
import time
from pathlib import Path

from harness import TARGETS, Lab, Nginx, status_field, tracer_of, until

HZ = 999
WINDOW = 10
MEGABYTE = 10 ** 6


def cpu_time(pid):
    """Of all the process's threads, living or ended, to the nanosecond: clock_getcpuclockid's clock."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_memory(pid):
    """The peak resident size, and the perf rings where the kernel leaves them out of that."""
    rings = re.findall(r"\[perf_event\]\nSize: +(\d+) kB\n(?:.*\n)*?Rss: +(\d+) kB",
                       Path(f"/proc/{pid}/smaps").read_text())
    return 1024 * (int(status_field(pid, "VmHWM")) + sum(int(size) - int(resident) for size, resident in rings))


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


def in_new_lab(work):
    lab = Lab()
    try:
        return work(lab)
    finally:
        lab.close()


def spread(values, scale, digits):
    low, middle, high = (f"{pick(values) * scale:.{digits}f}" for pick in (min, statistics.median, max))
    return f"{middle} ({low} to {high})"


def compare(name, start, rounds):
    def one_round(lab):
        pids = start(lab)
        return measure_agent(lab, pids[0], HZ), measure_perf(lab, pids)
    agent, perf = zip(*(in_new_lab(one_round) for _ in range(rounds)))
    ratios = [theirs / ours["cost"] for ours, theirs in zip(agent, perf)]
    print(f"| {name} | {spread([run['cost'] for run in agent], 1e6, 1)} | {spread(perf, 1e6, 0)} "
          f"| {spread(ratios, 1, 0)} | {max(run['memory'] for run in agent) / MEGABYTE:.1f} "
          f"| {min(run['whole'] for run in agent):.2%} | {sum(run['lost'] for run in agent)} |", flush=True)


def crash_to_webhook(lab):
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url, scheme="tls+tcp")
    server = Nginx(lab)
    lab.start(*fleet.agent_command("--pid", server.process.pid))
    server.await_traced()
    server.load()
    time.sleep(1)
    start = time.monotonic()
    server.get("crash")
    until(lambda: webhook.calls, "the alert")
    return webhook.calls[0]["arrived"] - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each takes about a minute and a half")
    rounds = parser.parse_args().rounds
    print(f"| At {HZ} Hz | Agent, µs a sample | perf, µs a sample | perf / agent | Agent memory, MB "
          "| Whole stacks | Lost |\n|---|---|---|---|---|---|---|")
    compare("nginx under wrk", start_nginx, rounds)
    compare("C++, 35 frames", start_shop, rounds)

    usual = [in_new_lab(lambda lab: measure_agent(lab, start_nginx(lab)[0], 19)) for _ in range(rounds)]
    delays = [in_new_lab(crash_to_webhook) for _ in range(3 * rounds)]
    print("\n| nginx under wrk, at the defaults | Measured |\n|---|---|")
    print(f"| Agent CPU, percent of one core | {spread([run['load'] for run in usual], 100, 3)} |")
    print(f"| Agent CPU, µs a sample | {spread([run['cost'] for run in usual], 1e6, 0)} |")
    print(f"| Agent memory, MB | {max(run['memory'] for run in usual) / MEGABYTE:.1f} |")
    print(f"| From the fatal request to the webhook, ms | {spread(delays, 1e3, 0)} |")


if __name__ == "__main__":
    main()
