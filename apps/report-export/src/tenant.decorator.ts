import { Param } from '@nestjs/common';
import { tenantSchema } from './export.job.js';

/** The path is taken at its word. A real app takes the tenant from authentication. */
export const Tenant = () => Param('tenant', { schema: tenantSchema });
