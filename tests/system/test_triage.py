"""What an operator does about a crash is recorded, changes what alerts, and outlives new rules."""

from harness import TARGETS, until

CRASHER = TARGETS / "crasher"


def crash(fleet, bug, release="1"):
    fleet.watch(CRASHER, bug, options=("--service", "shop", "--release", release))


def operate(fleet, *arguments):
    result = fleet.cli(*arguments, role="operator")
    assert (result.returncode, result.stderr) == (0, "")


def gate(fleet, release):
    return fleet.cli("crashes", "--new", "--check", "--service", "shop", "--release", release).returncode


def test_a_resolved_crash_regresses_in_a_later_release_and_fails_its_gate(lab):
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url)
    crash(fleet, "checkout", "1")
    crash(fleet, "checkout", "2")
    crash_id = fleet.await_crashes(2)[0]["id"]
    assert (gate(fleet, "1"), gate(fleet, "2")) == (3, 0)
    operate(fleet, "resolve", crash_id[:6])
    crash(fleet, "checkout", "2")
    assert fleet.await_crashes(3)[0]["state"] == "resolved"
    crash(fleet, "checkout", "3")
    until(lambda: len(webhook.calls) == 2, "the regression")
    alert = webhook.calls[1]
    assert (alert["type"], alert["data"], alert["details"]["release"]) == ("crash.regressed", fleet.crashes()[0], "3")
    assert (alert["data"]["state"], gate(fleet, "2"), gate(fleet, "3")) == ("regressed", 0, 3)
    assert fleet.query("crash", crash_id)["by_release"] == [
        {"name": "2", "count": 2}, {"name": "1", "count": 1}, {"name": "3", "count": 1}]


def test_the_history_says_who_and_when_and_only_an_operator_writes_it(lab, fleet):
    crash(fleet, "checkout")
    crash_id = fleet.only_crash()["id"]
    for command in [["resolve", crash_id], ["note", crash_id, "x"], ["baseline", "--for", "1h"], ["alerts", "test"]]:
        assert "needs the role operator" in fleet.cli(*command).stderr
    lab.env["SUDO_USER"] = "admin"
    operate(fleet, "mute", crash_id, "--for", "2h")
    (muted,) = fleet.crashes()
    assert muted["state"] == "muted" and muted["muted_until"] > muted["last_seen"] and gate(fleet, "1") == 0
    operate(fleet, "note", crash_id, "only with \033[31man empty cart")
    operate(fleet, "unmute", crash_id)
    details = fleet.query("crash", crash_id)
    assert details["state"] == "new"
    assert [(event["action"], event["user"], event["token"]) for event in details["history"]] == [
        (action, "admin", "operator") for action in ["muted", "noted", "unmuted"]]
    assert " UTC: noted by admin (token operator): only with \\x1b[31man empty cart\n" in fleet.text("crash", crash_id)


def test_a_skip_rule_regroups_without_an_alert_and_every_id_keeps_working(lab):
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url)
    crash(fleet, "measure_name")
    crash(fleet, "measure_address")
    older, younger = (signature["id"] for signature in sorted(fleet.await_crashes(2), key=lambda s: s["first_seen"]))
    fleet.process.stop()
    fleet.options += ("--skip-function", "measure_*")
    fleet.start()
    crash(fleet, "measure_address")
    (merged,) = fleet.await_crashes(3)
    assert merged["id"] == older and "measure" not in merged["title"]
    operate(fleet, "note", younger, "by its alias")
    details = fleet.query("crash", younger[:10])
    assert (details["id"], details["aliases"]) == (older, [younger])
    assert [event["action"] for event in details["history"]] == ["merged", "noted"]
    assert "measure_*" in " ".join(details["explanation"])
    assert len(fleet.query("alerts")["alerts"]) == 2
