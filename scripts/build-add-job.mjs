// Writes dist/add-job.lua, the script by which other programs add a job. It is given the queue's key
// alone, and works out the keys beside it as redis/keys.ts does.
import { fileURLToPath } from 'node:url';
import { files, linkFor } from './lua/library.mjs';
import { writeIfChanged } from './write-if-changed.mjs';

const prefix = `
if #KEYS ~= 1 then
  return redis.error_reply('ERR Give one key: the name of the job')
end
local beside
if not string.find(KEYS[1], '[{}]') then
  beside = KEYS[1] .. ':mq{' .. KEYS[1] .. '}:'
elseif string.find(KEYS[1], '^[^{]*{[^}]+}') then
  beside = KEYS[1] .. ':mq:'
else
  return redis.error_reply('ERR Braces in the name of a job must form a hash tag')
end
local server__oom = false
`;

const script = files.get('queues/job/add-job');
const [head] = /^(#!|--).*\n(--.*\n)*/.exec(script.source);
const { code } = linkFor(script, 'job', 'beside, beside');
writeIfChanged(
  fileURLToPath(new URL('../dist/add-job.lua', import.meta.url)),
  `${head}${prefix}${code}\n`,
);
