// Calls so short that much of the time goes to entering and leaving them. Each function has one caller.
'use strict';

function fourth(n) {
  return n + 1;
}

class Third {
  constructor(n) {
    this.value = fourth(n, 'more', 'arguments');
  }
}

function second(n) {
  return new Third(n).value + (n % 64 || /a+b/.test('aaaaaaaaaaaaaaab'));
}

function first(list) {
  return list.map(second).length;
}

function climb() {
  const list = [0, 1, 2, 3];
  for (let i = 0; ; i++) {
    first(list);
    if (i === 20000) require('fs').writeSync(1, 'ready\n');
  }
}

climb();
