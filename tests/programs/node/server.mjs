// An Express server, which prints its port and ends when its stdin is closed.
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
process.stdin.resume().on("end", () => process.exit());
