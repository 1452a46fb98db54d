import { once } from 'node:events';
import { serveDashboard } from '../../dashboard/serve.js';
import { command } from '../command.js';
import { flag, integer, value } from '../options.js';

export const dashboard = command({
  usage: 'dashboard',
  summary: 'Serve the dashboard on loopback until Ctrl-C',
  description: 'Its address holds a random token. From another machine, forward the port over SSH.',
  examples: ['redis-mq dashboard', 'redis-mq dashboard --port 8080 --read-only'],
  options: {
    port: value('number', 'Default: any free port', integer(0, 65_535), 'p'),
    readOnly: flag('Refuse every change'),
  },
  async run({ client, terminal, report }, { port = 0, readOnly = false }) {
    const interrupted = once(terminal.interruption(), 'abort');
    const server = await serveDashboard(client.admin, { port, readOnly });
    const { url } = server;
    await report({ url, readOnly }, `The dashboard for ${client.address} is at ${url}`);
    await interrupted;
    await server.close();
  },
});
