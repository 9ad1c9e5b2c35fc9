"""A restore of PostgreSQL, and retention on replicated tables."""

import re
import time
import urllib.request

import pytest
from clustering import open_trial
from made_profiles import deliver
from test_retention import ALL_TIME

DAY = 86400
WORK = {("main", "work"): 10}


@pytest.fixture(scope="module")
def trial():
    with open_trial("--shards", 1, "--aggregators", 0) as trial:
        yield trial


def samples_by_host(fleet):
    return {host: fleet.coverage(*ALL_TIME, "--host", host)["samples"] for host in ("early", "lost", "late")}


def test_postgres_is_restored_from_a_dump(lab, trial):
    dump = lab.new_path("dump")
    url = re.search(r"postgresql://\S+", trial.settings())[0]
    restored = url.rpartition("/")[0] + "/restored"

    def run(*command):
        result = lab.run(*command, env={"PGPASSWORD": (trial.dir / "password").read_text().strip()})
        assert result.returncode == 0, result.stderr

    fleet = lab.aggregator("--config", trial.dir / "databases.conf")
    deliver(fleet, WORK, host="early")
    run("pg_dump", "--format=custom", "--file", dump, url)
    deliver(fleet, {("main", "other"): 200}, host="lost")
    assert fleet.process.stop() == 0

    run("psql", "--command", "CREATE DATABASE restored", url)
    run("pg_restore", "--exit-on-error", "--dbname", restored, dump)
    run("psql", "--command", "DROP DATABASE fleetstack WITH (FORCE)", restored)
    run("psql", "--command", "ALTER DATABASE restored RENAME TO fleetstack", url.rpartition("/")[0] + "/postgres")
    fleet.start()
    deliver(fleet, {("main", "other"): 3000}, host="late")
    assert samples_by_host(fleet) == {"early": 10, "lost": 0, "late": 3000}


def test_retention_drops_partitions_on_each_replica_and_they_take_blocks_afterwards(lab, trial):
    def count_old_rows(url):
        sql = (f"SELECT (SELECT count() FROM fleetstack.batches WHERE slot < {horizon})"
               f" + (SELECT count() FROM fleetstack.sums WHERE slot < {horizon})")
        login = {"X-ClickHouse-User": "fleetstack", "X-ClickHouse-Key": (trial.dir / "password").read_text().strip()}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return int(opener.open(urllib.request.Request(url, sql.encode(), login)).read())

    replicas, horizon = re.findall(r"http://\S+", trial.settings()), time.time_ns() - 7 * DAY * 10 ** 9
    fleet = lab.aggregator("--config", trial.dir / "databases.conf")
    deliver(fleet, WORK, service="aged", ages=[400 * DAY, 0])
    assert len(replicas) == 2 and all(map(count_old_rows, replicas))

    # A partition goes after a minute of rest, and a pass follows each start within a few seconds.
    fleet.options, deadline = (*fleet.options, "--keep-profiles", "7d"), time.monotonic() + 240
    while any(map(count_old_rows, replicas)):
        assert time.monotonic() < deadline and fleet.process.stop() == 0
        fleet.start()
        time.sleep(12)
    assert "Retention has removed the data from before" in fleet.text("top", *ALL_TIME)
    deliver(fleet, WORK, service="aged")
    trial.order("kill", "clickhouse-1-1")
    assert fleet.coverage(*ALL_TIME, "--service", "aged")["samples"] == 20
