/** Orders two ids of stream entries, each with both its parts. */
export function compareIds(a: string, b: string): number {
  // Most pairs have the same shape, and then compare as text.
  if (a.length === b.length && a.indexOf('-') === b.indexOf('-')) return a < b ? -1 : Number(a > b);
  const [aTime, aSequence, bTime, bSequence] = `${a}-${b}`.split('-').map(BigInt);
  return Number(aTime! - bTime! || aSequence! - bSequence!);
}
