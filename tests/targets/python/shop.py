"""A WSGI application that spends three times as long in price_basket as in render_page."""

from urllib.parse import parse_qs

import ledger


def spin(rounds):
    value = 1
    for _ in range(rounds):
        value = (value * 31 + 7) & 0xffff
    return value


def price_basket(rounds):
    return [spin(rounds), spin(rounds), spin(rounds)]


def render_page(rounds):
    return spin(rounds)


def application(environ, start_response):
    if environ["PATH_INFO"] == "/read":
        ledger.read()
    if environ["PATH_INFO"] == "/write":
        ledger.write()
    rounds = int(parse_qs(environ["QUERY_STRING"]).get("rounds", ["2000"])[0])
    body = f"{price_basket(rounds)} {render_page(rounds)}".encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
