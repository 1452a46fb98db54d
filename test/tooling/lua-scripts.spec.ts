import { describe, expect, it } from '@jest/globals';
import type { Lua } from '../../libs/redis-mq/src/redis/lua-file.js';
import { Script } from '../../libs/redis-mq/src/redis/script.js';
import { useRedis } from '../support/redis.js';

const redis = useRedis();

const file = (name: string, source: string, requires: Record<string, Lua> = {}): Lua => ({
  name,
  source,
  requires: () => requires,
});

const noisy = file(
  'noisy',
  `redis.call('INCR', 'loads')
local noisy = {}
function noisy.answer()
  return 42
end
return noisy
`,
);

const tools = file(
  'tools',
  `local keys = require('keys')
local noisy = require('noisy')
local tools = {}
local function helper()
  return noisy.answer()
end
-- Mentions tools.unused and keys.imagined.
function tools.rare()
  return helper() + noisy.answer()
end
function tools.usual() return 1 end
function tools.unused()
  return redis.call('GET', keys.other)
end
return tools
`,
  { noisy },
);

const script = Script.of(
  file(
    'main',
    `#!lua
local tools = require('tools')
return ARGV[1] == 'rare' and tools.rare() or tools.usual()
`,
    { tools },
  ),
);

describe('an assembled script', () => {
  it('has neither the functions that it cannot reach nor their keys', () => {
    expect(script.source).not.toContain('unused');
    expect(script.keyNames).toEqual([]);
  });

  it('runs a module only when a function needs it, and then once', async () => {
    expect(await redis.client.eval(script.source, 0, 'usual')).toBe(1);
    expect(await redis.client.get('loads')).toBeNull();
    expect(await redis.client.eval(script.source, 0, 'rare')).toBe(84);
    expect(await redis.client.get('loads')).toBe('1');
  });
});
