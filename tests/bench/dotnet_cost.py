"""What the agent at its defaults costs a .NET process: for each exception, and once on attaching."""

import argparse
import time

from dotnet import Dotnet, sessions
from harness import children_of, until
from measuring import cpu_time, in_new_lab, spread

THROWS = 20_000


def family(agent):
    return [agent.pid, *children_of(agent.pid)]


def attach(lab, fleet, pid):
    agent = lab.start(*fleet.agent_command("--pid", pid))
    until(lambda: sessions(pid) == 1, "a session")
    return agent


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
    throws = list(zip(*(in_new_lab(lambda lab: measure_throws(lab, dotnet)) for _ in range(rounds))))
    attaching = list(zip(*(in_new_lab(lambda lab: measure_attaching(lab, dotnet)) for _ in range(rounds))))
    return {"A throw and its catch alone, µs": spread(throws[0], 1e6, 1),
            "Added in the process, µs a throw": spread(throws[1], 1e6, 1),
            "Spent by the agent, µs a throw": spread(throws[2], 1e6, 1),
            "Attaching, ms of the process's CPU": spread(attaching[0], 1e3, 1),
            "Attaching, ms of the agent's CPU": spread(attaching[1], 1e3, 0)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each takes about half a minute")
    rounds = parser.parse_args().rounds
    eight, ten = (column(Dotnet(version), rounds) for version in (8, 10))
    print("| At the defaults | .NET 8 | .NET 10 |\n|---|---|---|")
    for row in eight:
        print(f"| {row} | {eight[row]} | {ten[row]} |")


if __name__ == "__main__":
    main()
