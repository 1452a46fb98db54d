export { type MetricsOptions, RedisMqMetricsModule } from './metrics.module.js';
