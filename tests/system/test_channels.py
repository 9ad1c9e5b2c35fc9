"""Each kind of channel gets what its contract allows, for its services, and its secret goes nowhere else."""

import socket

from harness import BIN, TARGETS, until
from receivers import Alertmanager, PagerDuty, Slack

CRASHER = TARGETS / "crasher"


def crash(fleet, bug, service="shop", release="1"):
    fleet.watch(CRASHER, bug, options=("--service", service, "--release", release, "--host-name", "web-1"))


def operate(fleet, *arguments):
    result = fleet.cli(*arguments, role="operator")
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_alertmanager_is_reminded_until_the_crash_is_resolved(lab, needs_alertmanager):
    manager = Alertmanager(lab)
    fleet = lab.aggregator("--alertmanager", manager.url, "--alertmanager-resend", "100ms")
    crash(fleet, "checkout")
    (alert,) = until(manager.firing, "the alert")
    crash_id = fleet.crashes()[0]["id"]
    assert alert["labels"] == {"alertname": "FleetstackCrash", "type": "crash.new", "severity": "error",
                               "service": "shop", "signature": crash_id}
    assert alert["annotations"]["summary"] == "New crash in shop: segfault in write_price"
    assert alert["annotations"]["description"].startswith(
        f"Run: fleetstack crash {crash_id}\nService shop, release 1, host web-1\n  write_price ")

    fleet.process.stop()
    manager.process.stop()
    manager.start()
    assert manager.firing() == []
    fleet.start()
    (again,) = until(manager.firing, "the reminder")
    assert again["fingerprint"] == alert["fingerprint"]
    until(lambda: manager.firing()[0]["endsAt"] > again["endsAt"], "the next reminder")

    assert "Closing 1 incident" in operate(fleet, "resolve", crash_id)
    until(lambda: manager.firing() == [], "it to close")
    crash(fleet, "checkout", release="2")
    assert [alert["labels"]["type"] for alert in until(manager.firing, "the regression")] == ["crash.regressed"]
    operate(fleet, "alerts", "test")
    assert {alert["labels"]["type"] for alert in manager.firing()} == {"crash.regressed", "alert.test"}


def test_alertmanager_is_reminded_of_a_digest_until_its_crash_is_resolved(lab, needs_alertmanager):
    manager = Alertmanager(lab)
    fleet = lab.aggregator("--alertmanager", manager.url, "--alertmanager-resend", "100ms",
                           "--alert-burst", "0", "--digest-delay", "0")
    crash(fleet, "checkout")
    (digest,) = until(manager.firing, "the digest")
    assert digest["labels"]["type"] == "alert.digest"
    until(lambda: manager.firing()[0]["endsAt"] > digest["endsAt"], "the reminder")
    assert [alert["fingerprint"] for alert in manager.firing()] == [digest["fingerprint"]]
    operate(fleet, "resolve", fleet.crashes()[0]["id"])
    until(lambda: manager.firing() == [], "it to close")
    assert [(alert["type"], alert["signature"] is None) for alert in fleet.query("alerts")["alerts"]] == [
        ("alert.closed", True), ("alert.digest", True), ("crash.new", False)]


def test_pagerduty_has_one_incident_for_a_crash_until_it_is_resolved(lab):
    pager = PagerDuty(lab)
    pager.script = [(500, {})]
    fleet = lab.aggregator("--pagerduty", pager.KEY, "--pagerduty-url", pager.url)
    crash(fleet, "checkout")
    (incident,) = until(lambda: list(pager.open.values()), "the incident")
    assert (incident["summary"], incident["source"]) == ("New crash in shop: segfault in write_price", "web-1")
    operate(fleet, "resolve", fleet.crashes()[0]["id"])
    until(lambda: pager.resolved == [incident], "it to close")
    operate(fleet, "alerts", "test")
    assert (pager.open, pager.statuses) == ({}, [500, 202, 202, 202, 202])
    assert [(alert["type"], alert["delivered"], alert["attempts"]) for alert in fleet.query("alerts")["alerts"]] == [
        ("alert.test", True, 1), ("crash.closed", True, 1), ("crash.new", True, 2)]


def test_slack_gets_text_and_a_retry_only_where_that_can_help(lab):
    slack = Slack(lab)
    slack.script = [(404, {}), (429, {"Retry-After": "1"})]
    fleet = lab.aggregator("--slack", slack.url)
    crash(fleet, "restock")
    crash(fleet, "checkout", service="<!channel> &\nco")
    (text,) = until(lambda: slack.texts, "the message")
    assert text.startswith("New crash in &lt;!channel&gt; &amp;\\x0aco: segfault in write_price\nRun: fleetstack ")
    until(lambda: [alert["state"] for alert in fleet.query("alerts")["alerts"]] == ["delivered", "abandoned"], "both")
    assert "answered with status 404" in fleet.text("alerts")


def test_channels_are_routed_by_service_and_keep_their_secrets(lab):
    slack, pager, everything = Slack(lab), PagerDuty(lab), lab.webhook()
    url_file, key_file, config = (lab.new_path(name) for name in ["url", "key", "config"])
    url_file.write_text(f"{slack.url}\n")
    key_file.write_text(f"{pager.KEY}\n")
    config.write_text(f"slack = @{url_file} service=sh*, cart\npagerduty = @{key_file} service=ledger\n"
                      f"pagerduty-url = {pager.url}\nwebhook = {everything.url}\n")
    fleet = lab.aggregator("--config", config)
    crash(fleet, "checkout")
    crash(fleet, "restock", service="ledger")
    until(lambda: [alert["delivered"] for alert in fleet.query("alerts")["alerts"]] == [True] * 4, "all four")
    assert len(slack.texts) == len(pager.open) == 1 and "write_price" in slack.texts[0]
    alerts = fleet.query("alerts", "--service", "ledger")["alerts"]
    assert {(alert["channel"].split("-")[0], alert["signature"]["title"]) for alert in alerts} == {
        ("pagerduty", "segfault in write_stock"), ("webhook", "segfault in write_stock")}
    assert "hunter2" not in fleet.process.log() + fleet.text("alerts")
    assert not [path for path in fleet.data.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]

    key_file.write_text("hunter2\n")
    result = lab.run(BIN / "fleetstack-aggregator", "--check-config", "--config", config)
    assert result.returncode == 2 and "not a routing key" in result.stderr and "hunter2" not in result.stderr


def test_a_test_says_which_channel_fails(lab, fleet):
    assert "the aggregator has no channel" in fleet.cli("alerts", "test", role="operator").stderr
    webhook = lab.webhook()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        fleet = lab.aggregator("--webhook", webhook.url, "--slack", f"http://127.0.0.1:{closed.getsockname()[1]}/")
        result = fleet.cli("alerts", "test", role="operator")
    assert result.returncode == 1 and "1 of 2 channels" in result.stderr
    assert "delivered" in result.stdout and "Couldn't connect" in result.stdout
    assert [call["type"] for call in webhook.calls] == ["alert.test"]


def test_a_flood_ends_in_a_digest_even_across_a_kill(lab):
    webhook, slack, pager = lab.webhook(), Slack(lab), PagerDuty(lab)
    options = ("--webhook", webhook.url, "--slack", slack.url, "--pagerduty", pager.KEY, "--pagerduty-url", pager.url,
               "--alert-burst", "2", "--digest-delay", "1s")
    fleet = lab.aggregator(*options)
    fleet.watch("sh", "-c", f"for bug in checkout restock divide trap reject_order; do {CRASHER} $bug; done")
    ids = {signature["id"] for signature in fleet.await_crashes(5)}
    fleet.kill()
    fleet.start()
    until(lambda: all(alert["delivered"] for alert in fleet.query("alerts")["alerts"]), "the digests")
    alone = {call["data"]["id"] for call in webhook.calls if call["type"] == "crash.new"}
    listed = {entry["id"] for call in webhook.calls for entry in call["data"].get("alerts", [])}
    assert len(alone) == 2 and listed == ids - alone
    assert all(crash_id in "".join(slack.texts) and crash_id in str(pager.open) for crash_id in ids)

    for crash_id in ids:
        operate(fleet, "resolve", crash_id)
    until(lambda: not pager.open, "all to close")


def test_a_baseline_sends_first_sightings_as_one_digest_when_it_ends(lab):
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url)
    assert "Baseline of shop until" in operate(fleet, "baseline", "--for", "24h", "--service", "shop")
    crash(fleet, "checkout")
    crash(fleet, "restock")
    crash(fleet, "divide", service="ledger")
    until(lambda: webhook.calls, "the other service's alert")
    alerts = fleet.query("alerts", "--service", "shop")
    assert [alert["state"] for alert in alerts["alerts"]] == ["held", "held"] and len(alerts["baselines"]) == 1
    operate(fleet, "baseline", "--for", "0")
    until(lambda: len(webhook.calls) == 2, "the digest")
    assert [call["type"] for call in webhook.calls] == ["crash.new", "alert.digest"]
    assert [entry["title"] for entry in webhook.calls[1]["data"]["alerts"]] == [
        "segfault in write_price", "segfault in write_stock"]
