"""A new crash calls each webhook once, however the receiver and the aggregator fare."""

import base64
import hmac
import os
import socket

from harness import TARGETS, until

CRASHER = TARGETS / "crasher"


def await_calls(webhook, count):
    until(lambda: len(webhook.calls) >= count, f"{count} calls")
    return webhook.calls


def test_the_body_is_the_signature_and_the_headers_are_standard(lab):
    key, secret, webhook = os.urandom(32), lab.new_path("secret"), lab.webhook()
    secret.write_text(f"whsec_{base64.b64encode(key).decode()}\n")
    fleet = lab.aggregator("--webhook", webhook.url, "--webhook-secret-file", secret)
    fleet.watch(CRASHER, "checkout", options=("--service", "shop", "--release", "1.2"))
    (call,) = await_calls(webhook, 1)
    assert (call["type"], call["data"]) == ("crash.new", fleet.crashes()[0])
    assert (call["data"]["services"], call["data"]["releases"]) == (["shop"], ["1.2"])
    assert call["timestamp"] >= call["data"]["first_seen"]
    details = call["details"]
    assert (details["service"], details["release"], details["host"]) == ("shop", "1.2", socket.gethostname())
    assert details["frames"][0]["function"] == "write_price"
    assert fleet.text(*details["command"].split()[1:]).startswith("segfault in write_price")
    headers = call["headers"]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + call["raw"]
    assert headers["webhook-signature"] == "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    assert headers["content-type"] == "application/json"


def test_a_retry_keeps_its_id_and_follows_no_redirect(lab):
    webhook = lab.webhook()
    webhook.script = [500, 307]
    lab.aggregator("--webhook", webhook.url).watch(CRASHER, "checkout")
    calls = await_calls(webhook, 3)
    assert [call["status"] for call in calls] == [500, 307, 204]
    assert len({(call["headers"]["webhook-id"], call["raw"]) for call in calls}) == 1


def test_retries_survive_a_kill_and_a_delivered_alert_is_never_sent_again(lab):
    webhook = lab.webhook()
    webhook.status = 503
    fleet = lab.aggregator("--webhook", webhook.url)
    fleet.watch(CRASHER, "checkout")
    await_calls(webhook, 1)
    fleet.kill()
    webhook.status = 200
    fleet.start()
    until(lambda: "alert_sent" in fleet.process.log(), "the retry")
    assert len({call["headers"]["webhook-id"] for call in webhook.calls}) == 1

    assert fleet.process.stop() == 0
    webhook.calls.clear()
    fleet.start()
    fleet.watch(CRASHER, "checkout")
    fleet.watch(CRASHER, "restock")
    assert [call["data"]["title"] for call in await_calls(webhook, 1)] == ["segfault in write_stock"]


def test_a_receiver_that_hangs_delays_no_other_and_its_url_is_not_logged(lab):
    webhook = lab.webhook()
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}/hunter2"
        fleet = lab.aggregator("--webhook", url, "--webhook", webhook.url)
        for mode in ["checkout", "restock"]:
            fleet.watch(CRASHER, mode)
        await_calls(webhook, 2)
        assert "alert_failed" not in fleet.process.log()
    until(lambda: "alert_failed" in fleet.process.log(), "the failure")
    assert "hunter2" not in fleet.process.log()
    assert not [path for path in fleet.data.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_gone_ends_the_retries(lab):
    webhook = lab.webhook()
    webhook.script = [410]
    fleet = lab.aggregator("--webhook", webhook.url)
    fleet.watch(CRASHER, "checkout")
    until(lambda: "alert_abandoned" in fleet.process.log(), "it to give up")
    fleet.watch(CRASHER, "restock")
    assert [call["status"] for call in await_calls(webhook, 2)] == [410, 204]


def test_an_alert_that_waited_for_a_wrong_url_goes_to_the_corrected_one(lab):
    wrong, right, other = lab.webhook(), lab.webhook(), lab.webhook()
    wrong.status = 404
    fleet = lab.aggregator("--webhook", other.url, "--webhook", wrong.url)
    fleet.watch(CRASHER, "checkout")
    until(lambda: wrong.calls and "alert_sent" in fleet.process.log(), "both first attempts")
    fleet.process.stop()
    fleet.options = ("--webhook", other.url, "--webhook", right.url)
    fleet.start()
    fleet.watch(CRASHER, "restock")
    for webhook in [right, other]:
        assert [call["data"]["title"] for call in await_calls(webhook, 2)] == [
            "segfault in write_price", "segfault in write_stock"]
