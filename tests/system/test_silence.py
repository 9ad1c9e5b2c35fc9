"""An agent that falls silent alerts once, and nothing else does. tests/unit/test_silence.c has the clocks."""

import json
import signal

import pytest
from harness import TARGETS, suspend, tracer_of, until
from receivers import Alertmanager, PagerDuty, Slack


def standing(fleet, name, *options, **settings):
    return fleet.agent("--match", fleet.lab.copy("burner").name, "--host-name", name, *options, **settings)


def hosts(fleet):
    return {host["name"]: host["state"] for host in fleet.query("hosts")["hosts"]}


def told(webhook, name):
    return [call["type"] for call in webhook.calls if call["data"]["host"] == name]


@pytest.mark.usefixtures("needs_alertmanager")
def test_every_channel_hears_of_a_silence_and_of_its_end(lab):
    webhook, slack, pagerduty, alertmanager = lab.webhook(), Slack(lab), PagerDuty(lab), Alertmanager(lab)
    fleet = lab.aggregator("--alert-silence", "1s", "--alert-burst", 1000, "--webhook", webhook.url,
                           "--slack", slack.url, "--alertmanager", alertmanager.url,
                           "--pagerduty", PagerDuty.KEY, "--pagerduty-url", pagerduty.url)
    agents = {name: standing(fleet, name) for name in ["web-1", "web-2"]}
    until(lambda: len(hosts(fleet)) == 2, "both hosts")

    def incidents():
        return (sorted(alert["labels"]["host"] for alert in alertmanager.firing()),
                sorted(payload["source"] for payload in pagerduty.open.values()))
    suspend(agents["web-1"].pid)
    agents["web-2"].kill()
    until(lambda: incidents() == (["web-1", "web-2"],) * 2 and told(webhook, "web-1") and told(webhook, "web-2") and
          any(text.startswith("Silent agent: web-1\nRun: fleetstack hosts --host web-1\n") for text in slack.texts),
          "the alerts")
    # On a busy machine either may have been silent once before.
    until(lambda: fleet.query("hosts", "--host", "web-2")["hosts"][0]["last_seen"] in
          [call["data"]["last_seen"] for call in webhook.calls if call["data"]["host"] == "web-2"] and
          told(webhook, "web-2")[-1] == "agent.silent", "the time of its last call")

    agents["web-1"].send_signal(signal.SIGCONT)
    until(lambda: incidents() == (["web-2"],) * 2 and told(webhook, "web-1")[-1] == "agent.returned" and
          any(text.startswith("Agent is back: web-1\n") for text in slack.texts), "the return")

    assert "needs the role operator" in fleet.cli("hosts", "forget", "web-2").stderr
    assert "no host is called 'db-*'" in fleet.cli("hosts", "forget", "db-*", role="operator").stderr
    answer = json.loads(fleet.cli("hosts", "forget", "w*-2", "--json", role="operator").stdout)
    assert (answer["forgotten"], answer["closed_incidents"]) == (["web-2"], 2)
    until(lambda: incidents() == ([], []), "the incidents to close")
    assert list(hosts(fleet)) == ["web-1"] and told(webhook, "web-2")[-1] == "agent.silent"
    assert "retired by 'hosts forget'" in fleet.text("hosts", "--host", "web-2")
    assert fleet.cli("hosts", "forget", "web-1", role="operator").stdout.startswith("Forgot web-1")
    until(lambda: hosts(fleet) == {"web-1": "online"}, "a host that still runs to come back")


def test_only_an_agent_that_should_be_heard_alerts(lab):
    fleet = lab.aggregator("--alert-silence", "0")
    config = lab.new_path("config")
    config.write_text("host-name = old-name\n")
    renamed = fleet.agent("--match", lab.copy("burner").name, "--config", config)
    dead, stopped, forgotten = (standing(fleet, name) for name in ["dead", "stopped", "forgotten"])
    standing(fleet, "slow", "--flush", "1h")
    target = lab.start("cat")
    late = fleet.agent("--pid", target.pid, "--host-name", "ended-unheard")
    fleet.watch(TARGETS / "burner", "split", "0.01", options=("--host-name", "ended"))
    until(lambda: len(hosts(fleet)) == 7 and tracer_of(target.pid), "all hosts")
    config.write_text("host-name = new-name\n")
    renamed.send_signal(signal.SIGHUP)
    until(lambda: "new-name" in hosts(fleet), "the new name")
    for agent in renamed, stopped:
        assert agent.stop() == 0
    forgotten.kill()
    forgotten.finish()
    fleet.process.stop()
    fleet.start()
    assert fleet.cli("hosts", "forget", "forgotten", role="operator").returncode == 0

    fleet.process.stop()
    target.kill()
    late.finish()
    dead.kill()
    webhook = lab.webhook()
    fleet.options = ("--alert-silence", "200ms", "--webhook", webhook.url)
    fleet.start()
    # All were last heard before this start, so any other alert would have been raised together with this one.
    until(lambda: webhook.calls, "the alert")
    assert [(alert["type"], alert["title"]) for alert in fleet.query("alerts")["alerts"]] == [("agent.silent", "dead")]
