"""What the agent at its defaults costs a .NET process: for each request, for each exception, and once on attaching."""

import argparse
import re
import signal
import statistics
import time

from dotnet import Dotnet, sessions
from harness import children_of, until
from measuring import MEGABYTE, cpu_time, in_new_lab, peak_memory, spread

WARM_UP = 20
WINDOW = 2
SETTLING = 0.3
THROWS = 20_000


def family(agent):
    return [agent.pid, *children_of(agent.pid)]


def attach(lab, fleet, pid):
    agent = lab.start(*fleet.agent_command("--pid", pid))
    until(lambda: sessions(pid) == 1, "a session")
    return agent


def detach(agent, pid):
    agent.stop()
    until(lambda: sessions(pid) == 0, "the session to end")


def load(lab, sites, seconds):
    """The CPU time of a request in each site, while all are loaded at once."""
    starts = [cpu_time(site.pid) for site in sites]
    loads = [lab.start("wrk", "-t1", "-c8", f"-d{seconds}", site.url) for site in sites]
    requests = [int(re.search(r"(\d+) requests in", wrk.stdout.read())[1]) for wrk in loads]
    return [(cpu_time(site.pid) - start) / count for site, start, count in zip(sites, starts, requests)]


def measure_requests(lab, dotnet, rounds):
    """The machine's speed drifts by more than the effect. So the site is compared with a twin that nothing watches."""
    fleet = lab.aggregator()
    sites = [lab.start(*dotnet.command(lab, "Site")) for _ in range(2)]
    site = sites[0]
    for each in sites:
        each.url = f"{each.read_line()}/json"
        detach(attach(lab, fleet, each.pid), each.pid)  # what is paid once is measured apart
    load(lab, sites, WARM_UP)
    memory = []

    def alone():
        time.sleep(SETTLING)
        return load(lab, sites, WINDOW)

    def watched():
        agent = attach(lab, fleet, site.pid)
        costs = alone()
        memory.append(sum(map(peak_memory, family(agent))))
        detach(agent, site.pid)
        return costs

    def recorded():
        perf = lab.start("perf", "record", "-e", "cpu-clock", "-F", 19, "--call-graph", "dwarf", "--no-buildid",
                         "-o", lab.dir / "perf.data", "-p", site.pid)
        costs = alone()
        perf.send_signal(signal.SIGINT)
        perf.finish()
        return costs
    ways = [alone, alone, watched, recorded]
    costs = [[] for _ in ways]
    for turn in range(rounds * len(ways)):
        way = (turn + turn // len(ways)) % len(ways)
        costs[way].append(ways[way]())
    return costs, max(memory)


def measure_attaching(lab, dotnet):
    """To an idle site that no agent has met, less what it spends anyway in as long a time."""
    fleet = lab.aggregator()
    site = lab.start(*dotnet.command(lab, "Site"))
    lab.run("wrk", "-t1", "-c8", "-d3", f"{site.read_line()}/json")
    time.sleep(3)
    first = cpu_time(site.pid)
    time.sleep(1)
    second = cpu_time(site.pid)
    agent = attach(lab, fleet, site.pid)
    time.sleep(1)
    return cpu_time(site.pid) - second - (second - first), sum(map(cpu_time, family(agent)))


def measure_throws(lab, dotnet):
    fleet = lab.aggregator()
    thrower = lab.start(*dotnet.command(lab, "Thrower"))
    thrower.read_line()

    def throw(*watchers):
        start = [cpu_time(thrower.pid), sum(map(cpu_time, watchers))]
        thrower.send_line(f"charge {THROWS}")
        thrower.read_line()
        time.sleep(0.5)
        return (cpu_time(thrower.pid) - start[0]) / THROWS, (sum(map(cpu_time, watchers)) - start[1]) / THROWS
    for _ in range(3):
        alone, _ = throw()
    watchers = family(attach(lab, fleet, thrower.pid))
    throw()
    heard, ours = throw(*watchers)
    return alone, heard - alone, ours


def column(dotnet, rounds):
    (alone, again, watched, recorded), memory = in_new_lab(lambda lab: measure_requests(lab, dotnet, 4 * rounds))
    throws = list(zip(*(in_new_lab(lambda lab: measure_throws(lab, dotnet)) for _ in range(rounds))))
    attaching = list(zip(*(in_new_lab(lambda lab: measure_attaching(lab, dotnet)) for _ in range(rounds))))

    def rise(costs):
        usual = statistics.median(own / twin for own, twin in alone)
        return spread([own / twin / usual - 1 for own, twin in costs], 100, 1)
    return {"Kestrel alone, µs a request": spread([own for own, _ in alone], 1e6, 0),
            "Alone again, percent more": rise(again),
            "With the agent, percent more": rise(watched),
            "With `perf record` at 19 Hz, percent more": rise(recorded),
            "Agent, tracer and listener, MB": f"{memory / MEGABYTE:.1f}",
            "A throw and its catch alone, µs": spread(throws[0], 1e6, 1),
            "Added in the process, µs a throw": spread(throws[1], 1e6, 1),
            "Spent by the agent, µs a throw": spread(throws[2], 1e6, 1),
            "Attaching, ms of the process's CPU": spread(attaching[0], 1e3, 1),
            "Attaching, ms of the agent's CPU": spread(attaching[1], 1e3, 0)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each takes about two minutes")
    rounds = parser.parse_args().rounds
    eight, ten = (column(Dotnet(version), rounds) for version in (8, 10))
    print("| At the defaults | .NET 8 | .NET 10 |\n|---|---|---|")
    for row in eight:
        print(f"| {row} | {eight[row]} | {ten[row]} |")


if __name__ == "__main__":
    main()
