"""Runs cryptofeed's bitFlyer feed and its InfluxDB backend against loopback servers.

Usage: cryptofeed_driver.py SOCKET_URL REST_URL INFLUX_URL CA_FILE PRODUCT...
"""

import ssl
import sys

from cryptofeed import FeedHandler
from cryptofeed.backends.influxdb import BookInflux
from cryptofeed.connection import RestEndpoint, Routes, WebsocketEndpoint
from cryptofeed.defines import L2_BOOK
from cryptofeed.exchanges import Bitflyer


def main(socket_url: str, rest_url: str, influx_url: str, ca_file: str, *products: str) -> None:
    trust = {"ssl": ssl.create_default_context(cafile=ca_file)}
    markets = Routes(["/v1/getmarkets", "/v1/getmarkets/usa", "/v1/getmarkets/eu"])

    # Both endpoints are replaced, or the constructor would call the real exchange.
    class Loopback(Bitflyer):  # type: ignore[misc]
        websocket_endpoints = (WebsocketEndpoint(socket_url, options=trust),)
        rest_endpoints = (RestEndpoint(rest_url, routes=markets),)

    symbols: list[str] = [symbol for symbol, code in Loopback.symbol_mapping().items() if code in products]
    handler = FeedHandler(config={"log": {"disabled": True}})
    backend = BookInflux(influx_url, "org", "bitflyer", "token")
    handler.add_feed(Loopback(symbols=symbols, channels=[L2_BOOK], callbacks={L2_BOOK: backend}))
    handler.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
