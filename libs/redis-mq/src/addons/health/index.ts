export { RedisMqHealthIndicator } from './health-indicator.js';
export type { HealthCheckOptions, QueueLimits } from './options.js';
