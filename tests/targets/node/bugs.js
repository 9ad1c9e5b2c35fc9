// `bugs.js NAME [hot]` dies in that way, with `hot` after the guilty code has been optimised.
'use strict';
const { Worker, isMainThread } = require('worker_threads');

class PaymentError extends Error {}

class Cart {
  total(basket) {
    return basket.items.length; // the TypeError
  }
}

async function chargeCard(card) {
  await null;
  if (!card) throw new PaymentError('carte refusée ✗\n    at quoted (/srv/other.js:1:1)', { cause: new RangeError('no funds') });
}

function descend(depth) {
  return depth ? climb(depth - 1) + 1 : 0;
}

function climb(depth) {
  return descend(depth) + 1;
}

function throwText(text) {
  if (text) throw text; // the string
}

function hoard(kept) {
  for (;;) kept.push(new Array(10000).fill(kept));
}

function failInWorker() {
  throw new SyntaxError('in a worker');
}

const warm = process.argv[3] === 'hot' ? 200000 : 0;
const ways = {
  type() {
    for (let i = 0; i <= warm; i++) new Cart().total(i < warm ? { items: [] } : {});
  },
  async rejection() {
    for (let i = 0; i <= warm; i++) await chargeCard(i < warm);
  },
  overflow() {
    for (let i = 0; i <= warm; i++) descend(i < warm ? 5 : Infinity);
  },
  text: () => throwText('just text'),
  memory: () => hoard([]),
  worker: () => new Worker(__filename),
  exit: () => process.exit(1),
  handled() {
    process.on('uncaughtException', () => process.exit(1));
    ways.type();
  },
  survived() {
    process.on('uncaughtException', () => { process.exitCode = 1; });
    ways.type();
  },
};

if (!isMainThread) failInWorker();
else if (process.argv[3] === 'wait') process.stdin.once('data', ways[process.argv[2]]), console.log('ready');
else setImmediate(ways[process.argv[2]]);
