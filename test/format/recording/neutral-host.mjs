// A worker's name starts with its host's. This hides the real one, here and in child processes.
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';

os.hostname = () => 'host';
syncBuiltinESMExports();
process.env.NODE_OPTIONS = `--import=${import.meta.url}`;
