/** Orders two ids of stream entries, each with both its parts. */
export function compareIds(a: string, b: string): number {
  if (a === b) return 0;
  const [aTime, aSequence, bTime, bSequence] = `${a}-${b}`.split('-').map(BigInt);
  return Number(aTime! - bTime! || aSequence! - bSequence!);
}
