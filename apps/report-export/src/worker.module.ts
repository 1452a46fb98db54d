import { Module } from '@nestjs/common';
import { RedisMqModule } from 'nestjs-redis-mq';
import { DailyExportHandler } from './daily-export.handler.js';
import { ExportFiles } from './export-files.js';
import { ExportHandler } from './export.handler.js';
import { PaymentsRepository } from './payments.repository.js';
import { settings } from './settings.js';
import { Sweeper } from './sweeper.js';

@Module({
  // An export resumes anywhere, so a deploy need not wait for it.
  imports: [RedisMqModule.forRoot({ connection: settings.REDIS_URL, shutdownTimeout: 1_000 })],
  providers: [DailyExportHandler, ExportFiles, ExportHandler, PaymentsRepository, Sweeper],
})
export class WorkerModule {}
