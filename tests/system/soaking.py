"""The soak: an agent and its aggregator beside processes that come and go, with their memory and descriptors read."""

import contextlib
import os
import re
import statistics
import time
from dataclasses import dataclass

from harness import TARGETS, children_of, reporters_logging_to, status_field, tracer_of, until


@dataclass
class Soak:
    seconds: float
    processes: int
    builds: int
    deaths: int
    samples: int
    stored_deaths: int
    stored_samples: int
    dropped: dict
    readings: dict  # for each program, a list of (kB of anonymous memory, kB resident, descriptors, mappings)

    def medians(self, program, column, parts):
        values = [reading[column] for reading in self.readings[program]]
        return [statistics.median(values[len(values) * part // parts:len(values) * (part + 1) // parts])
                for part in range(parts)]


def read(pid):
    with open(f"/proc/{pid}/maps") as maps:
        return (int(status_field(pid, "RssAnon")), int(status_field(pid, "VmRSS")),
                len(os.listdir(f"/proc/{pid}/fd")), len(maps.readlines()))


class Churn:
    """Processes at `rate` a second, and one that keeps making new stacks, under an agent."""

    def __init__(self, lab, fleet, rate, *options):
        self.fleet, self.state, folder = fleet, lab.new_path("state"), lab.new_path("builds")
        folder.mkdir()
        churner = TARGETS / "churner"
        self.wanderer = lab.start(churner, "wander")
        self.spawner = lab.start("sh", "-c", 'read -r _; exec "$@"', "sh", churner, "churn", rate, folder)
        self.agent = fleet.attach(self.spawner.pid, "--pid", self.wanderer.pid, *options, state=self.state,
                                  detailed=True)
        until(lambda: tracer_of(self.wanderer.pid), "the tracer to attach")
        self.pids = {"agent": self.agent.pid, "tracer": tracer_of(self.spawner.pid), "aggregator": fleet.process.pid}
        self.readings = {name: [] for name in [*self.pids, "reporter"]}
        self.take_reading()
        self.spawner.send_line()
        self.start = time.monotonic()

    def take_reading(self):
        for name, pid in self.pids.items():
            self.readings[name].append(read(pid))
        for child in children_of(self.agent.pid):
            with contextlib.suppress(OSError, TypeError):  # it ends when no crash waits
                if status_field(child, "Name") == "fleetstack-repo":
                    self.readings["reporter"].append(read(child))

    def stop(self):
        self.spawner.send_line()
        self.made = time.monotonic() - self.start, *map(int, self.spawner.read_line().split())
        self.spawner.finish()

    def finish(self):
        """After `stop`."""
        assert self.agent.stop() == 0
        until(lambda: not reporters_logging_to(self.agent.log_path), "the reporter to end")
        until(lambda: self.fleet.drain(self.state).returncode == 0, "the spool to empty")
        samples = int(re.search(r"detached: samples (\d+)", self.agent.log())[1])
        (host,) = self.fleet.query("hosts")["hosts"]
        return Soak(*self.made, samples, sum(crash["count"] for crash in self.fleet.crashes("--since", "1d")),
                    self.fleet.coverage("--since", "1d")["samples"], host["dropped"], self.readings)
