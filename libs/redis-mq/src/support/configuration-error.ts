/** An option, key or server that cannot work as given. The message names the fix. */
export class ConfigurationError extends Error {
  override name: string = 'ConfigurationError';
}
