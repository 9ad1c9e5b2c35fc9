"""What a release stored opens, whole, in every later one. released/ has a store, a token and a spool of each."""

import gzip
import shutil
from pathlib import Path

from harness import depth, names, until

V1 = Path(__file__).parent / "released/v1"
ALL_TIME = ("--since", "2020-01-01")


def test_the_store_token_and_spool_of_version_1(lab):
    webhook = lab.webhook()
    fleet = lab.aggregator()
    fleet.process.stop()
    shutil.rmtree(fleet.data)
    fleet.data.mkdir()
    (fleet.data / "fleetstack.db").write_bytes(gzip.decompress((V1 / "fleetstack.db.gz").read_bytes()))
    shutil.copy(V1 / "reader.token", fleet.data / "old.token")
    fleet.options = ("--webhook", webhook.url)
    fleet.start()

    assert fleet.cli("hosts", role="old").returncode == 0
    filters = (*ALL_TIME, "--host", "web-1", "--service", "shop", "--release", "1.0", "--label", "zone=eu")
    assert fleet.coverage(*filters)["samples"] == 304
    assert fleet.functions(*filters)["burn_half"]["self_samples"] == 205
    overflow = fleet.query("crash", "0a27c1b32bfd47ef")
    assert overflow["title"] == "stack-overflow in parse_expression, parse_term, parse_factor"
    assert depth(overflow["latest"]["threads"][0]["frames"]) > 100000

    state = lab.new_path("state")
    shutil.copytree(V1 / "spool", state / "spool")
    assert fleet.drain(state).returncode == 0
    assert fleet.coverage(*filters)["samples"] == 304 + 101
    crash = fleet.query("crash", "2a6b6099931bbea9")
    assert (crash["count"], crash["hosts"], len(crash["latest"]["threads"])) == (2, 1, 4)
    assert names(crash["latest"]["threads"][0]["frames"])[0] == "write_price"

    # The two alerts that were still in its outbox.
    until(lambda: len(webhook.calls) == 2, "the waiting alerts")
    assert {call["data"]["id"] for call in webhook.calls} == {overflow["id"], crash["id"]}
