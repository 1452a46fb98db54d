import {
  BadRequestException,
  Body,
  Controller,
  Delete,
  Get,
  HttpCode,
  HttpStatus,
  NotFoundException,
  Put,
} from '@nestjs/common';
import { ConfigurationError, JobScheduler } from 'nestjs-redis-mq';
import { dailyExportJob, exportIdOf, timingSchema, type Timing } from './daily-export.job.js';
import { Tenant } from './tenant.decorator.js';

/** A tenant has one schedule, whose id is the tenant. */
@Controller('tenants/:tenant/schedule')
export class ScheduleController {
  constructor(private readonly scheduler: JobScheduler) {}

  @Put()
  async set(@Tenant() tenant: string, @Body({ schema: timingSchema }) timing: Timing) {
    const payload = { tenant, timeZone: timing.timeZone };
    try {
      await this.scheduler.set(dailyExportJob, tenant, { ...timing, payload });
    } catch (error) {
      throw error instanceof ConfigurationError ? new BadRequestException([error.message]) : error;
    }
    return this.get(tenant);
  }

  @Get()
  async get(@Tenant() tenant: string) {
    const schedule = await this.scheduler.get(dailyExportJob, tenant);
    if (!schedule) throw new NotFoundException('There is no schedule');
    const { cron, timeZone, nextAt, lastRun } = schedule;
    const exportId = lastRun?.state === 'completed' ? exportIdOf(tenant, lastRun.dueAt) : undefined;
    return { cron, timeZone, nextAt, lastRun: lastRun && { dueAt: lastRun.dueAt, exportId } };
  }

  @Delete()
  @HttpCode(HttpStatus.NO_CONTENT)
  async remove(@Tenant() tenant: string): Promise<void> {
    if (!(await this.scheduler.remove(dailyExportJob, tenant)))
      throw new NotFoundException('There is no schedule');
  }
}
