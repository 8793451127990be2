// The real Socket.IO server, version 2 or 4, on loopback. It prints its port and each
// subscription, and emits each line of standard input: a channel, a space and the payload.
import { createServer } from "node:http";
import { createInterface } from "node:readline";

const heartbeat = { pingInterval: 400, pingTimeout: 1500, transports: ["websocket"] };
const http = createServer();
const io =
  process.argv[2] === "2"
    ? (await import("socket.io-2")).default(http, heartbeat)
    : new (await import("socket.io-4")).Server(http, { ...heartbeat, allowEIO3: true });

io.on("connection", (socket) => {
  socket.on("subscribe", (channel) => {
    socket.join(channel);
    console.log(channel);
  });
});
http.listen(0, "127.0.0.1", () => console.log(http.address().port));

for await (const line of createInterface({ input: process.stdin })) {
  const space = line.indexOf(" ");
  const channel = line.slice(0, space);
  io.to(channel).emit(channel, JSON.parse(line.slice(space + 1)));
}
