"""A replica that is taken out of its shard, and one that comes back without what was stored meanwhile."""

import re

from clustering import open_cluster, open_trial
from faulting import EVER, Host
from harness import until


def test_a_stale_replica_is_named_and_never_answers(lab):
    with open_trial("--shards", 1, "--aggregators", 1) as trial, open_cluster(lab, trial) as cluster:
        config, stale = trial.dir / "clickhouse-1-1/config.xml", re.findall(r"http://\S+", trial.settings())[1]
        whole = config.read_text()
        trial.order("stop", "clickhouse-1-2")
        assert "shard 1 of ClickHouse has no quorum" in cluster.members[0].scraper().await_health(503)

        config.write_text(whole.replace(re.findall(r"<replica><host>.*", whole)[1], ""))
        cluster.await_databases()
        host = Host(cluster, "meanwhile").start_agent("--flush", "300ms", hz=199)
        cluster.await_samples(1, "--host", host.name)
        host.close_books()
        samples = cluster.coverage(*EVER)["samples"]

        trial.order("stop", "clickhouse-1-1")
        config.write_text(whole)
        trial.order("start", "clickhouse-1-2")

        def is_named():
            result = cluster.cli("top", *EVER)
            assert result.returncode == 1, result.stdout
            return f"{stale} is a stale replica" in result.stderr
        until(is_named, "the stale replica to be named")
        cluster.await_database("clickhouse", False)  # one that stops answers its old connections to the end

        trial.order("start", "clickhouse-1-1")
        cluster.await_databases()
        trial.order("kill", "clickhouse-1-1")
        assert cluster.coverage(*EVER)["samples"] == samples
        trial.down.clear()
