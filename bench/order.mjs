// The message that every contender carries.

/** Numbers start here, so that every message has the same length. */
export const FIRST = 1_000_000;
const PLACED_AT = new Date().toISOString();

/** An order with a 64-bit id in a string, a price and a date. */
export function order(index) {
  const n = FIRST + index;
  return { n, orderId: `731245698712${n}`, sku: 'VOUCHER-50', price: 19.99, placedAt: PLACED_AT };
}

/** Makes orders that a note fills to `bytes` of JSON. */
export function ordersOf(bytes) {
  const room = bytes - JSON.stringify({ ...order(0), note: '' }).length;
  const note = ''.padEnd(room, 'Leave it at the door. ');
  return (index) => ({ ...order(index), note });
}

/** An order that many small lines fill to about `bytes` of JSON, which is the hard case for a decoder. */
export function orderWithLines(bytes) {
  const line = (index) => ({ sku: `SKU-${1_000 + index}`, quantity: 1 + (index % 5), price: 4.35 });
  const length = Math.floor(bytes / (JSON.stringify(line(0)).length + 1));
  return { ...order(0), lines: Array.from({ length }, (_, index) => line(index)) };
}
