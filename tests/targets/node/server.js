// An HTTP server that spends three times as long in priceBasket as in renderPage. It prints its port.
'use strict';
const http = require('http');

function priceBasket(rounds) {
  let hash = 1;
  for (let i = 0; i < 3 * rounds; i++) hash = Math.imul(hash, 31) ^ i;
  return hash;
}

function renderPage(rounds) {
  let hash = 1;
  for (let i = 0; i < rounds; i++) hash = Math.imul(hash, 31) ^ i;
  return hash;
}

// A call with several targets is not inlined.
const stages = [priceBasket, renderPage];

function handleRequest(request, response) {
  const rounds = Number(/rounds=(\d+)/.exec(request.url)?.[1] ?? 200000);
  const hashes = [];
  for (const stage of stages) hashes.push(stage(rounds));
  response.end(JSON.stringify(hashes));
}

const server = http.createServer(handleRequest).listen(0, '127.0.0.1', () => console.log(server.address().port));
