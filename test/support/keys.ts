import type { Redis } from 'ioredis';

/** Every key but those that wake a process, which come by chance and expire in two seconds. */
export async function lastingKeys(client: Redis): Promise<string[]> {
  return (await client.keys('*')).filter((key) => !/:mq\{.*:wake:[\da-f]{16}$/s.test(key));
}
