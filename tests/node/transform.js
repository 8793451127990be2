// Runs a panel's transformations with Grafana's own code. Standard input has the panel and
// InfluxDB's replies to its queries; the resulting frames are printed as columns by name.
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";
import { JSDOM } from "jsdom";

const { window } = new JSDOM("", { url: "http://127.0.0.1/" });
Object.assign(globalThis, { window, document: window.document });

// It needs the window as it loads, and its ES build imports a name that moment-timezone lacks.
const require = createRequire(import.meta.url);
const grafana = require("@grafana/data");
const { lastValueFrom } = require("rxjs");

const transformers = new Set(Object.values(grafana.standardTransformers));
grafana.standardTransformersRegistry.setInit(() =>
  [...transformers].map((transformer) => ({
    id: transformer.id,
    name: transformer.name,
    transformation: () => Promise.resolve(transformer),
  })),
);

/** As the InfluxDB data source builds a frame in table format. */
function toFrame(reply, index) {
  const [{ columns, values }] = reply.results[0].series;
  const field = (name, column) => ({
    name: column === 0 ? "Time" : name,
    type: column === 0 ? "time" : "number",
    values: values.map((row) => row[column]),
  });
  return grafana.toDataFrame({ refId: "AB"[index], fields: columns.map(field) });
}

const { panel, replies } = await json(process.stdin);
const frames = await lastValueFrom(grafana.transformDataFrame(panel.transformations, replies.map(toFrame)));
const columns = (frame) => Object.fromEntries(frame.fields.map((field) => [field.name, field.values]));
console.log(JSON.stringify(frames.map(columns)));
