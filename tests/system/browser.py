"""Debian's headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import base64
import json
import os
import select
import shutil

from harness import PATIENCE, require

# It is to open files, and to call nobody.
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
           "--no-first-run", "--no-pings", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
KEY_CODES = {"Escape": 27}


class Browser:
    def __init__(self, lab, width=1280, height=720):
        program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        require(program, "needs Chromium; run tests/run")
        (commands, self.commands), (self.answers, answers) = os.pipe(), os.pipe()
        # It reads descriptor 3 and writes 4. As root it does not start with its sandbox.
        lab.start("bash", "-c", f'exec "$@" 3<&{commands} 4>&{answers}', "-", program, "--headless", "--disable-gpu",
                  *OFFLINE, *(["--no-sandbox"] if os.geteuid() == 0 else []), "--remote-debugging-pipe",
                  f"--user-data-dir={lab.new_path('chromium')}", pass_fds=[commands, answers])
        os.close(commands)
        os.close(answers)
        self.unread, self.calls, self.session, self.events = b"", 0, None, []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.resize(width, height)

    def close(self):
        os.close(self.commands)
        os.close(self.answers)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.answers], [], [], PATIENCE)[0], "Chromium does not answer"
            more = os.read(self.answers, 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.calls += 1
        session = {"sessionId": self.session} if self.session else {}
        os.write(self.commands, json.dumps({"id": self.calls, "method": method, "params": params, **session}).encode()
                 + b"\0")
        while (message := self.receive()).get("id") != self.calls:
            pass
        assert "result" in message, message
        return message["result"]

    def heard(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not (self.heard("Page.frameNavigated") and self.heard("Page.loadEventFired")):
            self.receive()
        self.settle()

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def settle(self):
        """Waits until all that has happened is on the screen."""
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def find(self, selector):
        """The text and the place of each element."""
        return self.evaluate(f"""Array.from(document.querySelectorAll({json.dumps(selector)}),
            node => ({{ text: node.textContent, ...node.getBoundingClientRect().toJSON() }}))""")

    def text(self, selector):
        return self.find(selector)[0]["text"]

    def mouse(self, kind, place, **more):
        self.call("Input.dispatchMouseEvent", type=kind, x=place["x"] + place["width"] / 2,
                  y=place["y"] + place["height"] / 2, **more)

    def hover(self, place):
        self.mouse("mouseMoved", place)
        self.settle()

    def click(self, place):
        self.mouse("mouseMoved", place)
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, place, button="left", clickCount=1)
        self.settle()

    def press(self, *keys):
        for key in keys:
            fields = {"windowsVirtualKeyCode": KEY_CODES[key]} if key in KEY_CODES else {"text": key}
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, **fields)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)
        self.settle()

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def requests(self):
        urls = [event["request"]["url"] for event in self.heard("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    def complaints(self):
        """Exceptions, what the page's policy has blocked, and dialogs."""
        errors = [event for event in self.heard("Log.entryAdded") if event["entry"]["level"] == "error"]
        return errors + self.heard("Runtime.exceptionThrown", "Page.javascriptDialogOpening")
