import {
  Injectable,
  Logger,
  type OnApplicationBootstrap,
  type OnModuleDestroy,
} from '@nestjs/common';
import { OnSchedule, RedisMqEvents } from 'nestjs-redis-mq';
import { concatMap, type Subscription } from 'rxjs';
import { ExportFiles } from './export-files.js';

/**
 * Deletes the files that no job needs. The handler cannot: its signal also aborts when another
 * worker is to resume the file, and a killed process runs no `finally`.
 */
@Injectable()
export class Sweeper implements OnApplicationBootstrap, OnModuleDestroy {
  private readonly logger = new Logger(Sweeper.name);
  private sweeps?: Subscription;

  constructor(
    private readonly files: ExportFiles,
    private readonly events: RedisMqEvents,
  ) {}

  onApplicationBootstrap(): void {
    // A job that is cancelled after its worker died ends when it is recovered.
    const endings = this.events.on('dropped', 'dead-lettered', 'recovered');
    this.sweeps = endings
      .pipe(concatMap(() => this.files.tidyAll().catch((error) => this.logger.error(error))))
      .subscribe();
  }

  /** Finds what no event told of, such as a job that left the history. One worker runs it. */
  @OnSchedule('0 3 * * *', { name: 'sweep-exports', timeout: 600_000 })
  async sweep(): Promise<void> {
    await this.files.tidyAll();
  }

  onModuleDestroy(): void {
    this.sweeps?.unsubscribe();
  }
}
