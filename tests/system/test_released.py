"""What a release stored opens, whole, in every later one. released/ has data of each stored version."""

import gzip
import json
import shutil
import time
from pathlib import Path

import pytest
from harness import TARGETS, depth, names, until
from made_profiles import deliver

V1, V2, V3, V4, V5 = (Path(__file__).parent / "released" / f"v{version}" for version in range(1, 6))
SYMBOLS_V1 = V1.parent / "symbols-v1"
ALL_TIME = ("--since", "2020-01-01T00:00:00Z")


def unpack(version, data):
    data.mkdir()
    (data / "fleetstack.db").write_bytes(gzip.decompress((version / "fleetstack.db.gz").read_bytes()))
    for file in version.glob("data/*"):
        shutil.copy(file, data)
        (data / file.name).chmod(0o600)
    return data


def open_store(lab, version, *options, **settings):
    fleet = lab.aggregator(**settings)
    fleet.process.stop()
    shutil.rmtree(fleet.data)
    unpack(version, fleet.data)
    fleet.options, fleet.url = options, fleet.url.rpartition(":")[0] + ":0"  # the old port may be taken by now
    fleet.start()
    return fleet


def test_the_store_token_and_spool_of_version_1(lab):
    webhook = lab.webhook()
    fleet = open_store(lab, V1, "--webhook", webhook.url)
    shutil.copy(V1 / "reader.token", fleet.data / "old.token")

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
    alerts = fleet.query("alerts", *ALL_TIME, "--service", "shop")["alerts"]
    assert {alert["signature"]["id"] for alert in alerts} == {overflow["id"], crash["id"]}


def test_a_release_in_a_store_of_version_1_counts_as_reported(lab):
    fleet = open_store(lab, V1)
    assert fleet.cli("resolve", "2a6b6099931bbea9", role="operator").returncode == 0
    state = lab.new_path("state")
    shutil.copytree(V1 / "spool", state / "spool")
    assert fleet.drain(state).returncode == 0
    crash = fleet.query("crash", "2a6b6099931bbea9")
    assert (crash["count"], crash["state"]) == (2, "resolved")


def test_the_store_of_version_2(lab):
    webhook = lab.webhook()
    fleet = open_store(lab, V2, "--webhook", webhook.url, "--skip-function", "copy_*")
    assert [(crash["id"], crash["state"], crash["count"]) for crash in fleet.crashes(*ALL_TIME)] == [
        ("9b012e989257822f", "resolved", 10), ("2781b194d42151b2", "regressed", 2), ("2cc319fcb97cdf1a", "muted", 2)]
    merged = fleet.query("crash", "fe2622d497fab308")
    assert (merged["id"], merged["title"]) == ("2cc319fcb97cdf1a", "segfault in save_order")
    assert [(event["action"], event.get("user")) for event in merged["history"]] == [
        ("merged", None), ("muted", "admin"), ("noted", "admin")]
    assert merged["history"][2]["text"] == "Only with an empty cart."
    assert fleet.query("crash", "9b012e989257822f")["latest"]["abridged"]
    assert fleet.cli("crashes", *ALL_TIME, "--new", "--check", "--release", "1.1").returncode == 3

    (deepest,) = fleet.stacks(*ALL_TIME, "--deepest")
    assert (deepest["stack_used_percent"], depth(deepest["frames"])) == (90, 5)
    thrown = fleet.query("exceptions", *ALL_TIME)
    (site,) = thrown["exceptions"]
    assert (site["type"], site["message"], site["count"], thrown["uncounted"]) == (
        "std::out_of_range", "no such item", 7, 2)
    assert [baseline["service"] for baseline in fleet.query("alerts")["baselines"]] == ["legacy-*"]

    # One alert was pending, and one held for a digest.
    until(lambda: len(webhook.calls) == 2, "the waiting alerts")
    regressed, digest = webhook.calls
    assert (regressed["type"], regressed["details"]["release"]) == ("crash.regressed", "1.1")
    assert [entry["type"] for entry in digest["data"]["alerts"]] == ["stack.near_limit"]


@pytest.mark.parametrize("version", [V1, V2], ids=["v1", "v2"])
def test_an_older_store_takes_readings_of_memory(lab, version):
    fleet = open_store(lab, version)
    crashes = {crash["id"]: crash["count"] for crash in fleet.crashes(*ALL_TIME)}
    assert fleet.query("memory", *ALL_TIME)["scope"]["empty_reason"]
    target = lab.start(TARGETS / "grower", "hold", 8, 1)
    agent = fleet.agent("--pid", target.pid, "--host-name", "web-1", "--service", "shop")
    until(lambda: fleet.query("memory")["processes"], "a reading")
    agent.stop()
    fleet.process.stop()
    fleet.start()
    assert target.pid in [row["pid"] for row in fleet.query("memory")["processes"]]
    assert {crash["id"]: crash["count"] for crash in fleet.crashes(*ALL_TIME)} == crashes


def test_the_store_of_version_3(lab):
    rows = open_store(lab, V3).query("memory", *ALL_TIME, "--host", "web-1", "--release", "3.0")["processes"]
    assert [(row["pid"], row["ended"], row["size_bytes"], row["steady"]) for row in rows] == [
        (8191, False, 12873728, True), (8192, True, 8495104, False)]


def test_the_store_tokens_authority_and_spool_of_version_4(lab):
    fleet = open_store(lab, V4, scheme="tls+tcp")
    for file in V4.glob("data/*"):  # from here on, the clients hold what that version gave them
        shutil.copyfile(file, fleet.data / file.name)
    assert [(row["name"], row["samples"]) for row in fleet.query("top", "--by", "thread", *ALL_TIME)["groups"]] == [
        ("burner", 301), ("crasher", 1)]
    assert fleet.drain(shutil.copytree(V4 / "state", lab.new_path("state"))).returncode == 0
    assert fleet.coverage(*ALL_TIME, "--release", "4.0")["samples"] == 402
    assert fleet.cli("resolve", "9b012e989257822f", role="operator").returncode == 0
    crash = fleet.query("crash", "9b012e989257822f")
    assert (crash["title"], crash["count"], crash["state"]) == ("segfault in write_price", 2, "resolved")


def test_the_store_of_version_5(lab):
    fleet = open_store(lab, V5)
    assert [(row["name"], row["samples"]) for row in fleet.query("top", "--by", "thread", *ALL_TIME)["groups"]] == [
        ("", 40), ("burner", 370), ("crasher", 1)]
    assert fleet.functions(*ALL_TIME)["burn_half"]["self_samples"] == 211
    (deep,) = fleet.stacks(*ALL_TIME, "--focus", "descend")
    assert (deep["samples"], deep["frames"][2]["repeat"]) == (65, 50)
    assert [(crash["id"], crash["count"]) for crash in fleet.crashes("--until", "2030-01-01T00:00:00Z", *ALL_TIME)] == [
        ("9b012e989257822f", 1)]
    tokens = json.loads(fleet.cli("token", "list", "--all", "--json", role="operator").stdout)["tokens"]
    assert {("web-1", "web-1", False), ("gone", None, True)} <= {
        (token["name"], token.get("host"), "revoked" in token) for token in tokens}

    # Of this hour only its sum is left, in the earlier packing. Late data is added to it.
    hour = ("--since", "2026-12-31T15:00:00Z", "--until", "2026-12-31T15:05:00Z")
    before = fleet.query("top", *hour)
    assert (before["coverage"]["samples"], before["scope"]["resolution_seconds"]) == (30, 3600)
    if time.time() > 1798732800:  # no batch is dated ahead of the aggregator's clock
        deliver(fleet, {("main", "price"): 5}, host="web-2", release="4.9", ages=[time.time() - 1798731000])
        assert fleet.functions(*hour)["price"]["self_samples"] == 21 + 5


def test_the_samples_of_an_older_store_and_spool_have_no_thread(lab):
    fleet = open_store(lab, V1)
    state = lab.new_path("state")
    shutil.copytree(V1 / "spool", state / "spool")
    assert fleet.drain(state).returncode == 0
    fleet.watch(TARGETS / "burner", "split", "0.1", options=("--host-name", "web-1", "--service", "shop"))
    unknown, *named = fleet.query("top", "--by", "thread", *ALL_TIME)["groups"]
    assert (unknown["name"], unknown["samples"]) == ("", 304 + 101) and "burner" in [row["name"] for row in named]


def test_a_state_directory_with_an_inbox_and_a_storm(lab, fleet):
    assert fleet.drain(shutil.copytree(V2 / "state", lab.new_path("state"))).returncode == 0
    crashes = fleet.crashes(*ALL_TIME, "--host", "web-1", "--service", "shop", "--release", "2.0")
    assert {crash["title"]: crash["count"] for crash in crashes} == {
        "segfault in write_price": 25, "segfault in write_stock": 1}


def test_the_symbols_of_version_1(lab):
    fleet = open_store(lab, SYMBOLS_V1)
    shutil.copytree(SYMBOLS_V1 / "symbols", fleet.data / "symbols", dirs_exist_ok=True)
    (listed,) = fleet.query("symbols", "list")["symbols"]
    assert (listed["name"], listed["lines"], listed["user"]) == ("till.debug", True, "admin")
    (crash,) = fleet.crashes(*ALL_TIME)
    frames = fleet.query("crash", crash["id"])["latest"]["threads"][0]["frames"]
    assert [(frame["function"], frame["file"], frame["line"]) for frame in frames[:2]] == [
        ("write_price", "/src/till.c", 23), ("save_order", "/src/till.c", 36)]
