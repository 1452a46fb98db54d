export { RedisMqTracingModule, type TracingOptions } from './tracing.module.js';
