"""Fault tests with a short form, in test_faults.py, and a long one, in tests/bench/. Each returns its figures."""

import contextlib
import json
import random
import select
import socket
import threading
import time

from faulting import (CLONE_NEWNET, EVER, Host, address, alerting_fleet, check_alerts, check_store,
                      descriptors, environment, in_own_namespaces, libc, preloading, reset, run, samples_in, stored)
from harness import PATIENCE, TARGETS, cpu_seconds, reporters_logging_to, status_field, until


def die_until_killed(host, victim, delay):
    """Causes deaths until `victim` is killed. Returns whether the last of them may have come after that."""
    killing = threading.Event()

    def kill():
        killing.set()
        victim.kill()
    threading.Timer(delay, kill).start()
    while not killing.is_set():
        host.die()
        if killing.is_set():
            victim.finish()
            return True
        killing.wait(random.uniform(0, 0.02))
    victim.finish()
    return False


def kills(lab, count):
    """Every other kill is the aggregator's. A death that overlaps the agent's own may go unseen; no other may."""
    fleet = alerting_fleet(lab, scheme="tls+tcp")
    host, archive, runs = Host(fleet), lab.new_path("archive"), []
    archive.mkdir()
    for number in range(count // 2):
        before, release = host.deaths, ("--release", f"run-{number}")
        host.start_agent(*release, env=preloading("archivist", ARCHIVE=archive))
        host.die()
        until(lambda: reporters_logging_to(host.agent.log_path) or stored(fleet, *release)[1], "a reporter")
        if number % 2:  # else the kill may come before the first batch
            until(lambda: stored(fleet, *release)[1], "the agent to be heard")
        die_until_killed(host, fleet.process, random.uniform(0, 0.3))
        fleet.start()
        in_doubt = die_until_killed(host, host.agent, random.uniform(0, 0.5))
        runs.append((release, host.deaths - before, in_doubt))
    until(lambda: not any(reporters_logging_to(agent.log_path) for agent in host.agents), "the reporters to end")
    with environment(lab, preloading("archivist", ARCHIVE=archive)):
        host.drain()

    for release, caused, in_doubt in runs:
        assert caused - in_doubt <= stored(fleet, *release)[1] <= caused, release
    samples, deaths = host.stored()
    sealed = sum(samples_in(file) for file in archive.iterdir())
    assert (samples, host.dropped()["crashes"]) == (sealed, 0)
    check_store(fleet)
    return {"kills": count, "deaths caused": host.deaths, "of those, during a kill of the agent": sum(
        in_doubt for _, _, in_doubt in runs), "deaths stored": deaths, "samples sealed and stored": samples,
        "files torn by a kill": host.dropped()["batches"], "signatures, each alerted once": check_alerts(fleet)}


class Link:
    """A veth pair from the calling thread's network namespace to a new one, with a filter on what crosses it."""
    NEAR, FAR = "192.0.2.1", "192.0.2.2"

    def __init__(self, lab):
        self.far = lab.start("unshare", "--net", "sh", "-c", "echo ready; exec cat")
        assert self.far.read_line() == "ready"
        run("ip", "link", "add", "near", "type", "veth", "peer", "name", "far", "netns", self.far.pid)
        run("ip", "-batch", "-", input=f"address add {self.NEAR}/24 dev near\nlink set near up\n")
        with self.far_side():
            run("ip", "-batch", "-", input=f"address add {self.FAR}/24 dev far\nlink set far up\n")

    @contextlib.contextmanager
    def far_side(self):
        with open("/proc/thread-self/ns/net") as near, open(f"/proc/{self.far.pid}/ns/net") as far:
            assert libc.setns(far.fileno(), CLONE_NEWNET) == 0
            try:
                yield
            finally:
                assert libc.setns(near.fileno(), CLONE_NEWNET) == 0

    @staticmethod
    def drop_arrivals(device, percent):
        some = {0: "meta length 0", 100: ""}.get(percent, f"numgen random mod 100 < {percent}")
        run("nft", "-f", "-", input=f"""
            table inet link {{}}
            delete table inet link
            table inet link {{ chain in {{ type filter hook input priority 0
                iifname "{device}" {some} counter drop; }}; }}""")

    def lose(self, requests, answers):
        """In percent. Packets are dropped as they arrive, so that their sender cannot tell."""
        self.drop_arrivals("near", requests)
        with self.far_side():
            self.drop_arrivals("far", answers)

    def lost(self):
        """Since the last `lose`."""
        def count():
            return int(run("nft", "list", "table", "inet", "link").partition("packets")[2].split()[0])
        with self.far_side():
            far = count()
        return far + count()


@in_own_namespaces
def bad_network(lab, seconds):
    """Each fault lasts for `seconds` at least, and until packets were lost to it."""
    link = Link(lab)
    fleet = alerting_fleet(lab, "--listen", f"tls+tcp://{link.NEAR}:7411")
    host, figures = Host(fleet), {}
    with link.far_side():
        host.start_agent(url=f"tls+tcp://{link.NEAR}:7411")
    fleet.await_samples(1)
    for name, requests, answers, restart in [("20% loss", 20, 20, False), ("answers lost", 0, 100, False),
                                             ("a partition and a restart", 100, 100, True)]:
        link.lose(requests, answers)
        end = time.monotonic() + seconds
        until(lambda: host.die() or link.lost() >= 3, "packets to be lost")
        while time.monotonic() < end:
            host.die()
            time.sleep(0.2)
        if restart:  # the agent is left with a half-open connection
            fleet.kill()
            fleet.start()
        lost = link.lost()
        link.lose(0, 0)
        healed = time.monotonic()
        host.die()
        host.await_deaths()
        figures[name] = f"{lost} packets lost; all deaths stored {time.monotonic() - healed:.1f} s after its end"
    figures["samples and deaths, captured and stored"] = host.close_books()
    return {**figures, "signatures, each alerted once": check_alerts(fleet)}


def reconnections(lab, agents, interval_ms):
    """All agents start at one moment. Then the aggregator is killed, and returns once each has noticed."""
    fleet = alerting_fleet(lab, scheme="tls+tcp")
    swarm = lab.start(TARGETS / "swarm", fleet.url, fleet.data / "agent.token", agents, interval_ms)

    def counts(line=""):
        swarm.send_line(line)
        return json.loads(swarm.read_line())

    def await_count(key, value):
        start = time.monotonic()
        while (now := counts()[key]) != value:
            assert time.monotonic() < start + 5 * PATIENCE, f"{key} is {now} and not {value}"
            time.sleep(0.05)
        return round(time.monotonic() - start, 1)
    figures = {"agents": agents, "s until all had connected, from a start at once": await_count("connected", agents)}
    fleet.kill()
    await_count("connected", 0)
    fleet.start()
    figures["s until all had connected again"] = await_count("connected", agents)
    figures["the aggregator's CPU s for that"] = cpu_seconds(fleet.process.pid)
    counts("stop")
    await_count("finished", agents)
    sent = counts()
    assert stored(fleet) == (sent["samples"], sent["crashes"])
    assert len(fleet.query("hosts", "--limit", 0, *EVER)["hosts"]) == agents
    assert "listener_replaced" not in fleet.process.log()
    check_store(fleet)
    return {**figures, "its peak memory, kB": int(status_field(fleet.process.pid, "VmHWM")), **sent,
            "signatures, each alerted once": check_alerts(fleet)}


class Saboteur:
    """A proxy that ends each connection after a random number of bytes, in one of `ways`, until `ways` is emptied."""

    def __init__(self, fleet, ways):
        self.upstream, self.ways, self.done, self.held = address(fleet), list(ways), [], []
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = f"{fleet.url.partition(':')[0]}://127.0.0.1:{self.server.getsockname()[1]}"
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=(self.server.accept()[0],), daemon=True).start()

    def relay(self, client):
        server = socket.create_connection(self.upstream)
        self.held += [client, server]
        way = self.ways.pop() if self.ways else None
        budget = random.choice([random.randrange(1500), random.randrange(1500, 8000)]) if way else 1 << 60
        with contextlib.suppress(OSError):
            while budget:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(min(budget, 1 << 16))
                if not data:
                    break
                (server if source is client else client).sendall(data)
                budget -= len(data)
        with contextlib.suppress(OSError):
            self.ENDINGS[way or "close"](client, server)
        self.done.append(way)

    ENDINGS = {
        "close": lambda client, server: (client.close(), server.close()),
        "reset": lambda client, server: (reset(client), reset(server)),
        "half-open at the aggregator": lambda client, server: reset(client),
        "half-closed": lambda client, server: (client.shutdown(socket.SHUT_WR), server.shutdown(socket.SHUT_WR)),
        "half-open at the agent": lambda client, server: reset(server),
        "silent": lambda client, server: None,
    }

    def close(self):
        self.server.shutdown(socket.SHUT_RDWR)
        for connection in [self.server, *self.held]:
            connection.close()


def broken_connections(lab, ways, scheme):
    fleet = alerting_fleet(lab, scheme=scheme)
    host, proxy = Host(fleet), Saboteur(fleet, ways)
    with contextlib.closing(proxy):
        host.start_agent(url=proxy.url)
        idle = descriptors(fleet.process)
        while (done := len(proxy.done)) < len(ways):
            # A new crash is sent at once, whatever the back-off.
            until(lambda: host.die(bug=host.deaths) or time.sleep(0.1) or len(proxy.done) > done,
                  "the agent to dial again")
        host.die(bug=host.deaths)
        host.await_deaths()
        figures = {"connections broken": len(ways), "the agent's descriptors afterwards": descriptors(host.agent),
                   "samples and deaths, captured and stored": host.close_books()}
    until(lambda: descriptors(fleet.process) < idle + 16, "the aggregator to let go")
    return {**figures, "signatures, each alerted once": check_alerts(fleet)}
