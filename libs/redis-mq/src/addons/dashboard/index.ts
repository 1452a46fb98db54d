export {
  type RedisMqDashboardAsyncOptions,
  RedisMqDashboardModule,
  type RedisMqDashboardOptions,
} from './dashboard.module.js';
export type { DashboardOptions } from './options.js';
export { type ServedDashboard, serveDashboard, type ServeOptions } from './serve.js';
