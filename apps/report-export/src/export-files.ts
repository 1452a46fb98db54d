import { constants, mkdirSync } from 'node:fs';
import { open, readdir, rm, type FileHandle } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { Injectable } from '@nestjs/common';
import { JobProducer } from 'nestjs-redis-mq';
import { exportIdSchema, exportJob } from './export.job.js';
import { settings } from './settings.js';

/** The only place where an id becomes a path. It throws for anything but a UUID. */
const pathOf = (id: string): string =>
  join(settings.EXPORTS_DIR, `${exportIdSchema.parse(id)}.csv`);

/** One file for each export. Only its job says whether a file is whole. */
@Injectable()
export class ExportFiles {
  constructor(private readonly jobs: JobProducer) {
    mkdirSync(settings.EXPORTS_DIR, { recursive: true });
  }

  openToRead(id: string): Promise<FileHandle> {
    return open(pathOf(id));
  }

  /** Neither `'w'`, which empties the file, nor `'a'`, which ignores the position of a write. */
  openToWrite(id: string): Promise<FileHandle> {
    return open(pathOf(id), constants.O_WRONLY | constants.O_CREAT);
  }

  /** Deletes a file if its job has ended without completing, or has left the history. */
  async tidy(id: string): Promise<void> {
    const job = await this.jobs.get(exportJob, id);
    const isNeeded = job && (!job.endedAt || job.state === 'completed');
    if (!isNeeded) await rm(pathOf(id), { force: true });
  }

  async tidyAll(): Promise<void> {
    for (const name of await readdir(settings.EXPORTS_DIR)) {
      const id = basename(name, '.csv');
      if (exportIdSchema.safeParse(id).success) await this.tidy(id);
    }
  }
}
