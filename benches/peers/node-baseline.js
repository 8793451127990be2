// The usual way to do this job: socket.io-client 2 and influx 5, one write for each message.
// Usage: node-baseline.js EXCHANGE_URL INFLUX_URL CA_FILE PRODUCT...
import { readFileSync } from "node:fs";
import { setDefaultCACertificates } from "node:tls";
import Influx from "influx";
import connect from "socket.io-client";

const [exchangeUrl, influxUrl, caFile, ...products] = process.argv.slice(2);
const { hostname, port } = new URL(influxUrl);
const influx = new Influx.InfluxDB({
  host: hostname,
  port: Number(port),
  database: "bitflyer",
  schema: products.map((product) => ({
    measurement: `lightning_board_${product}`,
    fields: { price: Influx.FieldType.INTEGER, size: Influx.FieldType.FLOAT },
    tags: ["type", "bid_or_ask", "uniq"],
  })),
});
// The client takes Node's own WebSocket, which has no `ca` option.
setDefaultCACertificates([readFileSync(caFile, "utf8")]);
const socket = connect(exchangeUrl, { transports: ["websocket"] });

/**
 * @param {string} channel
 * @param {string} product
 * @param {"snapshot" | "diff"} type
 */
function record(channel, product, type) {
  /** @typedef {{price: number, size: number}[]} Levels */
  /** @type {(levels: Levels, side: string) => Influx.IPoint[]} */
  const points = (levels, side) =>
    levels.map(({ price, size }, index) => ({
      measurement: `lightning_board_${product}`,
      tags: { type, bid_or_ask: side, uniq: String(index) },
      fields: { price, size },
    }));
  socket.on("connect", () => socket.emit("subscribe", channel));
  socket.on(channel, (/** @type {{bids: Levels, asks: Levels}} */ { bids, asks }) => {
    influx.writePoints([...points(bids, "bid"), ...points(asks, "ask")]).catch(console.error);
  });
}

for (const product of products) {
  record(`lightning_board_snapshot_${product}`, product, "snapshot");
  record(`lightning_board_${product}`, product, "diff");
}
