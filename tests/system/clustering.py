"""deploy/cluster/trial, which the cases of a file share, and its aggregators as the other tests know one."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import tempfile
import time
from pathlib import Path

from harness import BIN, ROOT, Aggregator, open_lab, require
from scraping import Scraper

AGGREGATOR = BIN / "fleetstack-aggregator"


class Trial:
    def __init__(self, lab, folder, options):
        self.dir, self.webhook, self.down = folder / "trial", lab.webhook(), set()
        self.process = lab.start(ROOT / "deploy/cluster/trial", self.dir, "--webhook", self.webhook.url,
                                 "--set", "alert-burst=100000", *options, env={"FLEETSTACK_BIN": str(BIN)})

    def await_ready(self):
        """The script has a patience of its own."""
        while not (self.dir / "servers").exists():
            assert self.process.poll() is None, self.process.log()
            time.sleep(0.05)
        self.urls = (self.dir / "servers").read_text().split()

    def order(self, verb, part):
        with socket.socket(socket.AF_UNIX) as control:
            control.connect(str(self.dir / "control"))
            control.sendall(f"{verb} {part}\n".encode())
            assert control.makefile().read() == "done"
        (self.down.discard if verb == "start" else self.down.add)(part)

    def mend(self):
        for part in sorted(self.down, reverse=True):  # the databases first
            self.order("start", part)

    def pid_of(self, part):
        return int((self.dir / f"{part}.pid").read_text())

    def signal(self, part, number):
        os.kill(self.pid_of(part), number)

    def log(self, part):
        return (self.dir / f"{part}.log").read_text(errors="replace")

    def settings(self):
        return (self.dir / "databases.conf").read_text()


@contextlib.contextmanager
def open_trial(*options):
    require(os.environ.get("CLICKHOUSE"), "needs ClickHouse, named by CLICKHOUSE; run tests/run")
    # ClickHouse makes dozens of files for each block, which costs least in memory.
    place = "/dev/shm" if shutil.disk_usage("/dev/shm").free > 2 << 30 else None
    with open_lab() as lab, tempfile.TemporaryDirectory(prefix="fleetstack-test-", dir=place) as folder:
        os.chmod(folder, 0o755)
        trial = Trial(lab, Path(folder), options)
        try:
            trial.await_ready()
            yield trial
        finally:
            trial.process.stop()
            logs = "".join(path.read_text(errors="replace") for path in sorted(trial.dir.glob("aggregator-*.log")))
            print(logs)
        assert not re.search(r"Sanitizer|:\d+:\d+: runtime error:", logs)


class Member(Aggregator):
    """One of a trial's aggregators."""

    def __init__(self, lab, trial, number):
        self.lab, self.trial, self.name = lab, trial, f"aggregator-{number}"
        self.url, self.data = trial.urls[number - 1], trial.dir / self.name

    def start(self):
        self.trial.order("start", self.name)

    def kill(self):
        self.trial.order("kill", self.name)

    def reload(self):
        self.trial.signal(self.name, signal.SIGHUP)

    def log(self):
        return self.trial.log(self.name)

    def scraper(self):
        return Scraper(self)


class Cluster(Aggregator):
    """All of them, as a caller with every URL sees them."""

    def __init__(self, lab, trial):
        self.lab, self.trial, self.webhook = lab, trial, trial.webhook
        self.url, self.data = ",".join(trial.urls), trial.dir
        self.members = [Member(lab, trial, number + 1) for number in range(len(trial.urls))]

    def await_database(self, name, is_up):
        for member in self.members:
            member.scraper().await_value(f'database_up{{database="{name}"}}', lambda value: value == is_up)

    def await_databases(self):
        for name in "postgres", "clickhouse":
            self.await_database(name, True)

    def join(self, *options, **settings):
        """One more aggregator."""
        return self.lab.aggregator("--config", self.trial.dir / "databases.conf", "--webhook", self.webhook.url,
                                   "--alert-burst", 100000, *options, **settings)

    def audit(self):
        result = self.lab.run(AGGREGATOR, "audit", "--config", self.trial.dir / "databases.conf")
        assert (result.returncode, result.stderr) == (0, "")
        return [json.loads(line) for line in result.stdout.splitlines()]

    def alerts_of(self, signature):
        """The IDs of the posts that told of it as new."""
        return [call["headers"]["webhook-id"] for call in self.webhook.calls
                if call["type"] == "crash.new" and call["data"]["id"] == signature]


@contextlib.contextmanager
def open_cluster(lab, trial):
    """For one case, after which the trial is whole again."""
    cluster = Cluster(lab, trial)
    cluster.await_databases()
    try:
        yield cluster
    finally:
        trial.mend()
