"""node 20, and an `http` server on it."""

import contextlib
import os
import urllib.request

from harness import ROOT, RUNTIMES, require

SOURCES = ROOT / "tests/targets/node"
NODE = RUNTIMES / "node/bin/node"
NAMING = "--perf-basic-prof-only-functions --interpreted-frames-native-stack"


def forget_map_at_close(lab, pid):
    close = lab.close

    def close_and_forget():
        try:
            return close()
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"/tmp/perf-{pid}.map")
    lab.close = close_and_forget


def start(lab, script, *arguments, options=NAMING, flags=(), prefix=(), node=NODE):
    require(NODE.exists(), "needs node 20 in RUNTIMES; run tests/run")
    process = lab.start(*prefix, node, *flags, SOURCES / script, *arguments, env={"NODE_OPTIONS": options})
    forget_map_at_close(lab, process.pid)
    return process


def serve(lab, **settings):
    process = start(lab, "server.js", **settings)
    url = f"http://127.0.0.1:{int(process.read_line())}/"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(40):  # so that its own functions are optimised
        opener.open(url).read()
    return process, url
