"""Prints the best bid and ask at the given times, as hftbacktest sees them in boardd's CSV exports.

Usage: best_prices.py TRADES BOOK TICK_SIZE NANOSECONDS...
"""

import contextlib
import sys

from hftbacktest import BacktestAsset, HashMapMarketDepthBacktest
from hftbacktest.data.utils import tardis

trades, book, tick_size, *times = sys.argv[1:]
with contextlib.redirect_stdout(sys.stderr):
    events = tardis.convert([trades, book], buffer_size=200_000, ss_buffer_size=10_000)
asset = BacktestAsset().data([events]).linear_asset(1.0).constant_order_latency(0, 0).risk_adverse_queue_model()
backtest = HashMapMarketDepthBacktest([asset.no_partial_fill_exchange().tick_size(float(tick_size)).lot_size(1e-8)])
backtest.elapse(0)
for time in times:
    backtest.elapse(int(time) - backtest.current_timestamp)
    print(backtest.depth(0).best_bid, backtest.depth(0).best_ask)
