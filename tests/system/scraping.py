"""Asks a daemon what Prometheus would."""

import http.client
import re

from harness import until

MONITORED = ("--metrics-listen", "127.0.0.1:0")


class Scraper:
    def __init__(self, process):
        self.process = process
        self.port = int(until(lambda: re.findall(r"monitoring: http://\S+:(\d+) ", process.log()), "the server")[-1])

    def get(self, path, method="GET", **options):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, **options)
            self.response = connection.getresponse()
            return self.response.status, self.response.read().decode()
        finally:
            connection.close()

    def values(self):
        """By series, without the prefix of the daemon's own."""
        lines = [line.rpartition(" ") for line in self.get("/metrics")[1].splitlines() if line[0] != "#"]
        return {re.sub("^fleetstack_(agent_|aggregator_)?", "", name): float(value) for name, _, value in lines}

    def await_value(self, series, condition=bool):
        def check():
            values = self.values()
            return series in values and condition(values[series]) and values
        return until(check, series)

    def await_health(self, status):
        def check():
            answer = self.get("/healthz")
            return answer[0] == status and answer[1]
        return until(check, f"/healthz to give {status}")
