// 600 orders. Every hundredth throws through a recursion and a builtin, number 450 changes a shape
// under optimised code, and number 500 runs a loop long enough to be replaced on the stack.
class Shop {
  constructor() {
    this.rates = { tax: 2 };
  }

  descend(depth, id) {
    if (depth > 0) return this.descend(depth - 1, id) + 1;
    if (id % 100 === 99) throw new RangeError("out of stock");
    return 0;
  }

  reserve(id) {
    try {
      [3].forEach((depth) => this.descend(depth, id));
    } catch {
      apologise();
    }
  }

  reprice(id) {
    if (id === 450) Object.defineProperty(this.rates, "tax", { get: () => 2.5 });
  }

  total(id) {
    let sum = 0;
    for (let i = 0; i < 200; i++) sum += this.rates.tax;
    this.reprice(id);
    return sum + this.rates.tax;
  }

  order(id) {
    this.reserve(id);
    if (id === 500) stocktake();
    return receipt(this.total(id));
  }
}

function apologise() {}

function receipt(sum) {
  return sum;
}

function stocktake() {
  let count = 0;
  for (let i = 0; i < 300000; i++) count = (count + (i & 3)) | 0;
  return receipt(count);
}

function serve() {
  const shop = new Shop();
  for (let id = 0; id < 600; id++) shop.order(id);
}

serve();
// The emulator runs one CPU at a time, so the recorder needs this to copy the last code in time.
setTimeout(() => {}, 20);
