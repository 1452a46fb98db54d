// Writes dist/add-job.lua, the script by which other programs add a job. It is given the queue's key
// alone, and works out the keys beside it as redis/keys.ts does.
import { fileURLToPath } from 'node:url';
import { addJob } from '../dist/esm/queues/job/lua.generated.js';
import { Script } from '../dist/esm/redis/script.js';
import { writeIfChanged } from './write-if-changed.mjs';

const prefix = `
if #KEYS ~= 1 then
  return redis.error_reply('ERR Give one key: the name of the job')
end
local beside = not string.find(KEYS[1], '[{}]') and KEYS[1] .. ':mq{' .. KEYS[1] .. '}:'
  or string.find(KEYS[1], '^[^{]*{[^}]+}') and KEYS[1] .. ':mq:'
if not beside then
  return redis.error_reply('ERR Braces in the name of a job must form a hash tag')
end
`;

const [head] = /^(#!|--).*\n(--.*\n)*/.exec(addJob.source);
const body = Script.of(addJob)
  .source.replace(/^.*\n/, '')
  .replace(/(\w+) = KEYS\[\d+\]/g, (_, name) =>
    name === 'queue' ? 'queue = KEYS[1]' : `${name} = beside .. '${name}'`,
  );
writeIfChanged(
  fileURLToPath(new URL('../dist/add-job.lua', import.meta.url)),
  head + prefix + body,
);
