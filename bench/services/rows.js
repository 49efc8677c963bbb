// The service of scripts/bench_services.py, for Node, where requests share one thread.
const http = require("http");
const { setTimeout: sleep } = require("timers/promises");

const TEXT = Buffer.from("lorem ipsum ".repeat(200));
const PAGE = 500, KEEP_ONE_IN = 100;
const cache = new Array(1000);

async function fetchRows(count, seed) {
  const pick = (bound) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return Math.floor((seed / 2 ** 32) * bound);
  };
  const rows = [];
  for (let id = 0; id < count; id++) {
    if (id && id % PAGE === 0) await sleep(2);
    rows.push({ id, name: `row-${id}`, body: TEXT.toString("utf8", 0, 30 + pick(1501)) });
    if (pick(KEEP_ONE_IN) === 0) cache[pick(cache.length)] = rows[id];
  }
  return rows;
}

http.createServer({ keepAliveTimeout: 60000 }, async (request, response) => {
  if (request.url === "/collect") {
    // The second collection waits until the first one's buffers have been freed.
    global.gc();
    global.gc();
    return response.end();
  }
  const [count, seed] = request.url.split("/").slice(1).map(Number);
  const answer = Buffer.from(JSON.stringify(await fetchRows(count, seed)));
  response.writeHead(200, { "Content-Type": "application/json", "Content-Length": answer.length });
  response.end(answer);
}).listen(Number(process.argv[2]), "127.0.0.1");
