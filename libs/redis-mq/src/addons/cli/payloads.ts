import { isUtf8 } from 'node:buffer';
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { toError } from '../../message/errors.js';
import { JsonText } from '../../message/json.js';
import { UsageError } from './failure.js';

export type CodecName = 'json' | 'text' | 'buffer' | 'fields';

/** Reads all that is to be sent, so that one bad line sends nothing. */
export async function readPayloads(
  argument: string | undefined,
  { file, lines, codec }: { file?: string; lines?: boolean; codec: CodecName },
): Promise<unknown[]> {
  const isInline = argument !== undefined && argument !== '-';
  if (argument !== undefined && file !== undefined) {
    throw new UsageError('Give a payload or --file, not both.');
  }
  if ((argument ?? file) === undefined && process.stdin.isTTY) {
    throw new UsageError('Give the payload as an argument, with --file, or on standard input.');
  }
  if (codec === 'buffer' && lines) throw new UsageError('--lines is for text, not for bytes.');

  const bytes = isInline ? Buffer.from(argument) : await readInput(file);
  if (bytes.length === 0 && !isInline) throw new UsageError('The input is empty.');
  if (codec === 'buffer') return [bytes];
  if (!isUtf8(bytes))
    throw new UsageError('The input is not UTF-8. For bytes, add --codec buffer.');
  const text = isInline ? argument : bytes.toString().replace(/^\ufeff|\r?\n$/g, '');
  if (!lines) return [payloadOf(text, codec, 'The payload')];
  return text
    .split(/\r?\n/)
    .flatMap((line, at) => (line.trim() === '' ? [] : [payloadOf(line, codec, `Line ${at + 1}`)]));
}

function readInput(file: string | undefined): Promise<Buffer> {
  return file === undefined || file === '-' ? buffer(process.stdin) : readFile(file);
}

/** Mistyped JSON is never sent as text: the handler could not decode it, and would dead-letter it. */
function payloadOf(text: string, codec: CodecName, subject: string): unknown {
  if (codec === 'text') return text;
  try {
    JSON.parse(text);
  } catch (error) {
    throw new UsageError(`${subject} is not JSON: ${toError(error).message}`, [
      'For plain text, add --codec text. For one message a line, add --lines.',
    ]);
  }
  return codec === 'json' ? new JsonText(text.trim()) : JSON.parse(quoteNumbers(text));
}

/** Fields are strings on the wire, so a number can go there without ever being a double. */
function quoteNumbers(json: string): string {
  let inString = false;
  return json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' ? token : `"${token}"`;
  });
}
