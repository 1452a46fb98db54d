import type { Ledger } from './ledger.js';
import * as lua from './lua.generated.js';

/** Dead letters that are given for one id. */
const MOST_PER_ID = 100;
const SERIAL = String.raw`\d{16}-\d{4}`;
const QUALIFIED = new RegExp(`^(.+)@(${SERIAL})$`, 's');
const BARE = new RegExp(`^${SERIAL}$`);

/** The id in a token `<serial> <id>`, or the serial where the sender chose none. */
export function idInToken(token: string): string {
  return token.slice(token.indexOf(' ') + 1);
}

export function serialInToken(token: string): string {
  return token.split(' ', 1)[0]!;
}

/** Names one of the messages that have a sender's id. */
export function qualifiedId(id: string, serial: string): string {
  return `${id}@${serial}`;
}

/** The token that a qualified id names. Unset for any other text. */
export function tokenOfQualified(id: string): string | undefined {
  const [, plain, serial] = QUALIFIED.exec(id) ?? [];
  return serial && `${serial} ${plain}`;
}

/** A dead letter goes by the id that its sender chose, or by `<id>@<serial>` while another has the same. */
export async function idsOfDead(ledger: Ledger, tokens: string[]): Promise<string[]> {
  if (!ledger.queue.kind.idOf) return tokens;
  const ids = tokens.map(idInToken);
  const withSameId = await find(ledger, ids, 2);
  return ids.map((id, at) =>
    withSameId[at]!.length > 1 ? qualifiedId(id, serialInToken(tokens[at]!)) : id,
  );
}

/** For each id, the dead letters that it can mean. */
export async function tokensOfDead(ledger: Ledger, ids: string[]): Promise<string[][]> {
  if (!ledger.queue.kind.idOf) return ids.map((id) => [id]);
  const found = await find(ledger, ids, MOST_PER_ID);
  return ids.map((id, at) => {
    if (found[at]!.length > 0) return found[at]!;
    const token = tokenOfQualified(id);
    if (token) return [token];
    return BARE.test(id) ? [id] : [];
  });
}

async function find(ledger: Ledger, ids: readonly string[], most: number): Promise<string[][]> {
  const found = await ledger.run<Buffer[][] | null>(lua.findDead, [most, ...ids]);
  if (found) return found.map((tokens) => tokens.map(String));
  for (const step of ['add', 'remove']) await ledger.scan(lua.indexDead, [step]);
  return find(ledger, ids, most);
}
