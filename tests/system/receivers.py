"""What alerts go to: Debian's Alertmanager, and mocks that refuse what Slack and PagerDuty document as wrong."""

import json
import os
import re
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import free_port, until


class Mock(ThreadingHTTPServer):
    """It gives the (status, headers) of `script` in turn, and then judges each post."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            raw = self.rfile.read(int(self.headers["Content-Length"]))
            status, headers = self.server.script.pop(0) if self.server.script else (None, {})
            try:
                assert self.headers["Content-Type"] == "application/json"
                status = status or self.server.accept(json.loads(raw), len(raw))
            except (AssertionError, KeyError, TypeError, ValueError):
                status = 400
            self.server.statuses.append(status)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    def __init__(self, lab):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.script, self.statuses = [], []
        self.url = f"http://127.0.0.1:{self.server_port}/hunter2"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        lab.webhooks.append(self)


class Slack(Mock):
    def __init__(self, lab):
        self.texts = []
        super().__init__(lab)

    def accept(self, body, size):
        text = body["text"]
        assert 0 < len(text.encode()) < 4000 and body["mrkdwn"] is False
        assert not re.search(r"[<>]|&(?!(amp|lt|gt);)", text)
        self.texts.append(text)
        return 200


class PagerDuty(Mock):
    KEY = "hunter2".ljust(32, "0")

    def __init__(self, lab):
        self.open, self.resolved = {}, []
        super().__init__(lab)

    def accept(self, body, size):
        key = body["dedup_key"]
        assert body["routing_key"] == self.KEY and 0 < len(key) <= 255 and size <= 512 * 1024
        if body["event_action"] == "resolve":
            self.resolved += [self.open.pop(key)] if key in self.open else []
            return 202
        payload = body["payload"]
        assert body["event_action"] == "trigger" and 0 < len(payload["summary"]) <= 1024 and payload["source"]
        assert payload["severity"] in ("critical", "error", "warning", "info")
        self.open.setdefault(key, payload)
        return 202


class Alertmanager:
    def __init__(self, lab):
        self.lab, self.address = lab, f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.start()

    def start(self):
        program, config = Path(os.environ["ALERTMANAGER"]), self.lab.new_path("config")
        config.write_text("route: {receiver: none}\nreceivers: [{name: none}]\n")
        # Debian's build looks for its templates under /usr/share, so an unpacked one gets a view of its own.
        view = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr/share && exec "$@"',
                program.parents[1] / "share"]
        self.process = self.lab.start(*view, program, f"--config.file={config}", "--cluster.listen-address=",
                                      f"--storage.path={self.lab.new_path('storage')}",
                                      f"--web.listen-address={self.address}")

        def ready():
            assert self.process.poll() is None, self.process.log()
            return self.firing() is not None
        until(ready, "Alertmanager to start")

    def firing(self):
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return json.load(opener.open(f"{self.url}/api/v2/alerts"))
        except OSError:
            return None
