"""Debian's JVM and conda-forge's newest, and a `com.sun.net.httpserver` app on them."""

import urllib.request
from pathlib import Path

from harness import ROOT, RUNTIMES, TARGETS, require

SOURCES = ROOT / "tests/targets/jvm"
JAR = TARGETS / "shop-1.4.2.jar"
JAVAS = {"17": Path("/usr/lib/jvm/java-17-openjdk-amd64/bin/java"), "newest": RUNTIMES / "jdk/bin/java"}


def java(version, *arguments):
    require(JAVAS[version].exists() and JAR.exists(), f"needs Java ({version}); run tests/run")
    # Without the flag, a VM that is killed leaves a file in /tmp.
    return [JAVAS[version], "-XX:+PerfDisableSharedMem", *arguments]


def get(url):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()


def line_with(source, text):
    return next(number for number, line in enumerate((SOURCES / source).read_text().splitlines(), 1) if text in line)


def serve(lab, version="17"):
    process = lab.start(*java(version, "-jar", JAR))
    url = f"http://127.0.0.1:{int(process.read_line())}/"
    for _ in range(40):  # so that its own methods are compiled
        get(url)
    return process, url
