"""What the fault tests share: a host whose deaths the test causes, and books that compare those with the store."""

import contextlib
import ctypes
import functools
import os
import re
import socket
import sqlite3
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import TARGETS, reporters_logging_to, tracer_of, until

CHURNER = TARGETS / "churner"
CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
# Past the reports that a storm gets in full, so that each bug has deaths of both kinds.
DEATHS_OF_A_BUG = 14
NOTHING_DROPPED = {"batches": 0, "samples": 0, "crashes": 0}
EVER = ("--since", "1d")
libc = ctypes.CDLL(None, use_errno=True)


def run(*words, **options):
    return subprocess.run([str(word) for word in words], check=True, text=True, stdout=subprocess.PIPE,
                          **options).stdout


def in_own_namespaces(scenario, network=True):
    """Runs it on a thread that has a network and mounts of its own, which all that it starts inherits."""
    def enter_and_run(*arguments, **options):
        assert libc.unshare(CLONE_NEWNS | network * CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        run("mount", "--make-rprivate", "/")
        if network:
            run("ip", "link", "set", "lo", "up")
        return scenario(*arguments, **options)

    @functools.wraps(scenario)
    def wrapper(*arguments, **options):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter_and_run, *arguments, **options).result()
    return wrapper


def preloading(library, **variables):
    return {"LD_PRELOAD": str(TARGETS / f"lib{library}.so"), "ASAN_OPTIONS": "verify_asan_link_order=0",
            **{name: str(value) for name, value in variables.items()}}


@contextlib.contextmanager
def environment(lab, variables):
    before, lab.env = lab.env, {**lab.env, **variables}
    try:
        yield
    finally:
        lab.env = before


class Clock:
    """The wall clock of the programs that are started with `env`."""

    def __init__(self, lab, seconds):
        self.path = lab.new_path("clock")
        self.path.write_bytes(struct.pack("q", seconds))
        self.env = preloading("wrong-clock", WRONG_CLOCK=self.path)

    def set(self, seconds):
        with open(self.path, "r+b") as file:
            file.write(struct.pack("q", seconds))


class Disk:
    """A small file system. Only for a scenario that is `in_own_namespaces`."""

    def __init__(self, lab):
        self.path = lab.new_path("disk")
        self.path.mkdir()
        run("mount", "-t", "tmpfs", "-o", "size=16m,mode=755", "tmpfs", self.path)

    def fill(self):
        with open(self.path / "ballast", "ab", buffering=0) as ballast, contextlib.suppress(OSError):
            while True:
                ballast.write(bytes(1 << 16))

    def free(self):
        (self.path / "ballast").unlink()


def alerting_fleet(lab, *options, **settings):
    """An aggregator whose `webhook` gets each alert by itself."""
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url, "--alert-burst", 100000, *options, **settings)
    fleet.webhook = webhook
    return fleet


def samples_in(spool_file):
    """By its header. A kill can leave a file empty."""
    return int.from_bytes(spool_file.read_bytes()[16:24], "little")


class Host:
    """A process that keeps making new stacks and one whose children die on demand, under one agent after another."""

    def __init__(self, fleet, name="web-1", *options, state=None):
        lab = fleet.lab
        self.fleet, self.name, self.options, self.state = fleet, name, options, state or lab.new_path("state")
        self.wanderer = lab.start(CHURNER, "wander")
        self.parent = lab.start("sh", "-c", 'while read -r bug; do "$0" stumble "$bug"; echo $?; done', CHURNER)
        self.deaths, self.agents = 0, []

    def start_agent(self, *options, **settings):
        until(lambda: not tracer_of(self.parent.pid), "the last tracer to let go")
        self.agent = self.fleet.attach(self.parent.pid, "--pid", self.wanderer.pid, "--host-name", self.name,
                                       *self.options, *options, state=self.state, **settings)
        self.agents.append(self.agent)
        return self

    def die(self, count=1, bug=None):
        for _ in range(count):
            self.parent.send_line(self.deaths // DEATHS_OF_A_BUG if bug is None else bug)
            assert self.parent.read_line() == "139"
            self.deaths += 1

    def backlog(self, pattern="*.profile"):
        return list((self.state / "spool").glob(pattern))

    def stop(self):
        assert self.agent.stop() == 0
        until(lambda: not any(reporters_logging_to(agent.log_path) for agent in self.agents), "the reporters to end")

    def drain(self):
        command = self.fleet.agent_command("--drain", "--host-name", self.name, state=self.state)
        until(lambda: self.fleet.lab.run(*command).returncode == 0, "the spool to empty")

    def captured(self):
        """Samples as the agents counted them before any batch was made, and the deaths that the test caused."""
        return sum(int(re.search(r"detached: samples (\d+)", agent.log())[1]) for agent in self.agents), self.deaths

    def stored(self):
        return stored(self.fleet, "--host", self.name)

    def dropped(self):
        (host,) = self.fleet.query("hosts", "--host", self.name, *EVER)["hosts"]
        return host["dropped"]

    def await_deaths(self):
        """There is no limit while a backlog shrinks."""
        while (before := self.stored()[1]) < self.deaths:
            until(lambda: self.stored()[1] > before, f"more than {before} of {self.deaths} deaths to be stored")

    def close_books(self):
        """Stops the agent, and requires that all was stored once. Returns how much that is."""
        self.stop()
        self.drain()
        assert (self.stored(), self.dropped()) == (self.captured(), NOTHING_DROPPED)
        return self.captured()


def stored(fleet, *filters, when=EVER):
    return fleet.coverage(*filters, *when)["samples"], sum(crash["count"] for crash in fleet.crashes(*filters, *when))


def check_alerts(fleet):
    """Each stored signature has had one alert, which may have been repeated under one ID. Returns their number."""
    def alerts():
        return {(call["data"]["id"], call["headers"]["webhook-id"]) for call in fleet.webhook.calls
                if call["type"] == "crash.new" and call["status"] == 204}
    signatures = sorted(crash["id"] for crash in fleet.crashes(*EVER))
    until(lambda: len(alerts()) >= len(signatures), "an alert for each signature")
    assert signatures and sorted(signature for signature, _ in alerts()) == signatures
    return len(signatures)


def check_store(fleet):
    with contextlib.closing(sqlite3.connect(f"file:{fleet.data}/fleetstack.db?mode=ro", uri=True)) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert store.execute("PRAGMA foreign_key_check").fetchall() == []


def address(fleet):
    return "127.0.0.1", int(fleet.url.rpartition(":")[2])


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))
