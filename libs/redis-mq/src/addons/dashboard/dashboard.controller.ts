import {
  All,
  Controller,
  Inject,
  Req,
  Res,
  StreamableFile,
  type Type,
  UseGuards,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { Dashboard } from './dashboard.js';
import type { HttpRequest } from './http.js';
import type { DashboardRoute } from './options.js';

/** Makes a class for each registration, since a path and guards are metadata of the class. */
export function controllerFor({
  path = 'queues',
  guards = [],
  decorators = [],
}: DashboardRoute): Type {
  @Controller({ path, version: VERSION_NEUTRAL })
  @UseGuards(...guards)
  class RedisMqDashboardController {
    constructor(
      @Inject(Dashboard) private readonly dashboard: Dashboard,
      @Inject(HttpAdapterHost) private readonly host: HttpAdapterHost,
    ) {}

    // It writes the reply itself, so that no global interceptor reshapes what the page reads.
    @All()
    async handle(@Req() request: HttpRequest, @Res() response: unknown): Promise<void> {
      const { status, headers, body } = await this.dashboard.handle(request);
      const { httpAdapter } = this.host;
      for (const [name, value] of Object.entries(headers)) {
        httpAdapter.setHeader(response, name, value);
      }
      httpAdapter.reply(response, Buffer.isBuffer(body) ? new StreamableFile(body) : body, status);
    }
  }
  for (const decorate of decorators) decorate(RedisMqDashboardController);
  return RedisMqDashboardController;
}
