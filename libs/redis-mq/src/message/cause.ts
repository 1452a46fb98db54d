import { hash } from 'node:crypto';
import { stripVTControlCharacters } from 'node:util';

// A cause can be purged as a whole, so merging two is worse than splitting one. What is in doubt stays in the text.

/** The characters that a long cause keeps of its start and of its end, where many libraries put the reason. */
const KEPT = { head: 70, tail: 130 };

const STACK_FRAME = /^ {4}at .*$/gm;
/** Neither the user and host of a URL, nor a package with its version. */
const EMAIL = /(?<![\p{L}\d_.+-]|:\/\/)[\p{L}\d_.+-]+@(?:[\p{L}\d-]+\.)+\p{L}[\p{L}\d-]*/gu;
const UUID = /(?<![a-z\d])[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b/gi;
const LONG_TOKEN = /[\w-]{16,}/g;
const LONG_WORD = /[a-z\d]{8,}/gi;
const SYLLABLE = /[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g;
/** An IP address without its port, or a number with any further parts, as in a date. */
const NUMBER = /(?<![a-z\d])(?:\d+(?:\.\d+){3}|(?<=::)\d+|\d+(?:[.,:/T-]\d+)*)/gi;

const BEFORE_PORT = /(?:\d\.\d+|::\d+|\.[a-z]+|localhost):$/i;
const BEFORE_CODE = /(?:status|code|errno|error|exit|signal|sqlstate|http|\bora)\W{1,3}$/i;
const BEFORE_STATUS = /\b(?:answered|returned|responded(?: with)?)\W{1,2}$/i;
const BEFORE_ID =
  /(?:[#/_-]|(?:id|\b(?:account|customer|index|invoice|item|job|line|message|order|position|product|record|row|user))\W{1,3})$/i;
const AFTER_ID = /^(?: ?ms| (?:already|bytes|cannot|could|does|failed|has|is|not|was))\b/;

/**
 * What an error's text shares with the others of its kind: all of it on one line, with `#` for ids, addresses and
 * numbers other than codes and ports. Dead letters are grouped by it, and the log folds repeats by it.
 */
export function causeOf(error: string): string {
  const cause = stripVTControlCharacters(error)
    .replace(STACK_FRAME, '')
    // With no control character, a cause can be typed as it is printed.
    .replace(/[\s\p{Cc}\p{Cf}]+/gu, ' ')
    .replace(EMAIL, '#')
    .replace(UUID, '#')
    .replace(LONG_TOKEN, (token) => (isRandom(token) ? '#' : token))
    .replace(LONG_WORD, (word) => (isId(word) ? '#' : word))
    .replace(NUMBER, (number, at: number, text: string) => {
      const end = at + number.length;
      const before = text.slice(Math.max(at - 20, 0), at);
      return isCodeOrPort(number, before, text.slice(end, end + 10)) ? number : '#';
    })
    .trim();
  return shortened(cause).toWellFormed() || '#';
}

/** Whether letters and digits alternate too often for a name. */
function isRandom(token: string): boolean {
  return (
    /[a-z]/.test(token) && /[A-Z]/.test(token) && token.length < 2.5 * token.split(SYLLABLE).length
  );
}

/** A name such as `addressLine1` or `S3ServiceException` has a digit too, but only one short run of them. */
function isId(word: string): boolean {
  return (
    /\D/.test(word) && /\d/.test(word) && (/^[\da-f]+$|\d{3}|\d\D+\d/i.test(word) || isRandom(word))
  );
}

function isCodeOrPort(number: string, before: string, after: string): boolean {
  if (!/^\d{1,5}$/.test(number)) return false;
  if (BEFORE_PORT.test(before) || BEFORE_CODE.test(before)) return true;
  if (number.length === 3 && BEFORE_STATUS.test(before)) return true;
  // A number from 400 to 599 is taken for a status of HTTP or SMTP, unless the words around it show an id or an amount.
  const isStatus = /^[45]\d\d$/.test(number);
  return isStatus && !BEFORE_ID.test(before) && !AFTER_ID.test(after);
}

/** The digest keeps apart the causes that differ only in what is left out. */
function shortened(cause: string): string {
  if (cause.length <= KEPT.head + KEPT.tail + 20) return cause;
  const digest = hash('sha256', cause).slice(0, 10);
  return `${cause.slice(0, KEPT.head)} [...${digest}...] ${cause.slice(-KEPT.tail)}`;
}
