// An Express server, which prints its port. From SIGUSR2 on V8 profiles it, until SIGTERM.
import { writeFileSync } from "node:fs";
import { Session } from "node:inspector";
import process from "node:process";
import express from "express";

const app = express();

app.use((request, response, next) => {
  response.set("X-Request", request.get("X-Request") ?? "none");
  next();
});

app.get("/orders/:id", (request, response) => {
  const length = Number(request.query.items);
  const items = Array.from({ length }, (_, index) => ({ name: `item ${index}`, price: (index * 37) % 101 }));
  items.sort((one, other) => one.price - other.price);
  response.json({ id: request.params.id, items });
});

const server = app.listen(0, "127.0.0.1", () => console.log("port", server.address().port));
const session = new Session();

process.on("SIGUSR2", () => {
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.start");
});

process.on("SIGTERM", () => {
  session.post("Profiler.stop", (_, { profile }) => writeFileSync("peer", JSON.stringify(profile)));
  process.exit();
});
