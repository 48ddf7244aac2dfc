// Starts a server on loopback that fails three times, and fetches from it through the wasm module in argv.
const { createServer } = require("node:http");
const { resolve } = require("node:path");
const { get_text } = require(resolve(process.argv[2]));

const replies = [
  (response) => response.destroy(),
  (response) => response.writeHead(503).end(),
  (response) => response.writeHead(429, { "Retry-After": "1" }).end(),
  (response) => response.end("the prices"),
];
let requests = 0;

const server = createServer((_, response) => replies[requests++](response));
server.listen(0, "127.0.0.1", async () => {
  const text = await get_text(`http://127.0.0.1:${server.address().port}/`);
  console.log(`got "${text}" after ${requests} requests`);
  server.close();
  server.closeAllConnections();
});
