import { describe, expect, it } from '@jest/globals';
import { Inject, Injectable, SetMetadata, VersioningType } from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import { ListProducer, RedisMqAdmin } from 'nestjs-redis-mq';
import { RedisMqDashboardModule } from 'nestjs-redis-mq/dashboard';
import { map } from 'rxjs';
import { auth, basic, clientOf, failing, useHttpApps } from '../support/dashboard.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const startHttp = useHttpApps(redis);
const signedIn = { authorization: basic(auth.username, auth.password) };
const mails = { list: 'mails' };

describe.each(['Express', 'Fastify'] as const)('on %s', (platform) => {
  async function start(options = {}, configure?, path = '/queues') {
    const imports = [RedisMqDashboardModule.register({ auth, ...options })];
    const { app, origin } = await startHttp(platform, { imports, ...failing() }, configure);
    const admin = app.get(RedisMqAdmin);
    await app.get(ListProducer).push('mails', Buffer.from([0, 255, 1]));
    await until(async () => (await admin.stats(mails)).dead === 1);
    return { admin, origin, ...clientOf(origin + path, signedIn) };
  }

  it.each([
    ['/queues', undefined, undefined],
    ['/ops/redis/mq', '/ops/redis/mq/', undefined],
    ['/api/v2/admin', 'admin', 'api/v2'],
    ['/', '/', undefined],
  ])('works at %s', async (url, path, prefix) => {
    const configure = (app) => prefix && app.setGlobalPrefix(prefix);
    const { get, post, admin } = await start({ path }, configure, url);

    const page = await get();
    expect(page.headers['content-type']).toBe('text/html; charset=utf-8');
    expect(page.headers['content-security-policy']).toMatch(
      /^default-src 'none'; script-src 'sha256-/,
    );
    expect(page.body).toMatch(/^<!doctype html>/);
    expect((await get('view=overview')).body.queues).toMatchObject([{ name: 'mails', dead: 1 }]);

    const dead = 'list=mails&listing=dead';
    const [{ id, cursor, payload }] = (await get(`view=messages&${dead}`)).body.messages;
    const download = await get(
      `view=payload&${dead}&id=${id}&cursor=${cursor}&digest=${payload.digest}`,
    );
    expect([...download.bytes]).toEqual([0, 255, 1]);
    expect(download.headers['content-disposition']).toBe('attachment');

    expect((await post('action=purge&list=mails&all=true')).body).toEqual({ count: 1 });
    expect((await admin.stats(mails)).dead).toBe(0);
  });

  it('is not moved by versioning or reshaped by a global interceptor', async () => {
    const { get } = await start({}, (app) => {
      app.enableVersioning({ type: VersioningType.URI, defaultVersion: '1' });
      app.useGlobalInterceptors({
        intercept: (_, next) => next.handle().pipe(map((data) => ({ data }))),
      });
    });
    expect((await get('view=overview')).body.queues).toHaveLength(1);
  });

  it('asks for credentials on every kind of request', async () => {
    const { get, post, admin } = await start();
    const wrong = [
      undefined,
      'Basic',
      'Bearer x',
      basic('ops', 'pä'),
      basic('root', auth.password),
    ];
    for (const authorization of wrong) {
      for (const answer of [
        await get('', { authorization }),
        await get('view=overview', { authorization }),
        await post('action=purge&list=mails&all=true', { authorization }),
      ]) {
        expect(answer.status).toBe(401);
        expect(answer.headers['www-authenticate']).toMatch(/^Basic /);
      }
    }
    expect((await admin.stats(mails)).dead).toBe(1);
  });

  it('takes guards that inject providers and read decorators', async () => {
    @Injectable()
    class RoleGuard {
      constructor(
        private readonly reflector: Reflector,
        @Inject('HEADER') private readonly header: string,
      ) {}

      canActivate(context) {
        const role = context.switchToHttp().getRequest().headers[this.header];
        return role === this.reflector.get('role', context.getClass());
      }
    }
    const providers = [{ provide: 'HEADER', useValue: 'x-role' }];
    const { get, post } = await start({
      auth: undefined,
      imports: [{ module: class Auth {}, providers, exports: providers }],
      guards: [RoleGuard],
      decorators: [SetMetadata('role', 'admin')],
    });

    expect((await get()).status).toBe(403);
    expect((await post('action=pause&list=mails', { 'x-role': 'guest' })).status).toBe(403);
    expect((await get('view=overview', { 'x-role': 'admin' })).status).toBe(200);
  });

  it('refuses requests from other sites, however wide the CORS policy', async () => {
    const configure = (app) => app.enableCors({ origin: true, credentials: true });
    const { get, post, admin, origin } = await start({}, configure);
    for (const headers of [
      { 'x-requested-with': undefined },
      { 'sec-fetch-site': 'cross-site' },
      { 'sec-fetch-site': 'same-site' },
      { origin: 'http://other.test' },
      { origin: 'null' },
    ]) {
      expect((await post('action=purge&list=mails&all=true', headers)).status).toBe(403);
      expect((await get('view=overview', headers)).status).toBe(403);
    }
    await get('action=purge&list=mails&all=true');
    expect((await admin.stats(mails)).dead).toBe(1);
    expect((await post('action=pause&list=mails', { origin })).status).toBe(200);
  });

  it('refuses a foreign Host on loopback, unless it is allowed', async () => {
    const { get } = await start({ allowedHosts: ['Ops.Example.test'] });
    for (const host of ['other.test', 'localhost.other.test', '127.0.0.1.other.test:80']) {
      expect(await get('', { host })).toMatchObject({
        status: 403,
        body: { message: expect.stringContaining('allowedHosts') },
      });
    }
    for (const host of ['localhost:3000', '[::1]:3000', 'app.localhost', 'ops.example.test:8443']) {
      expect((await get('', { host })).status).toBe(200);
    }
  });

  it('changes nothing when read-only', async () => {
    const { get, post, admin } = await start({ readOnly: 'true' });
    for (const action of ['pause', 'resume', 'redrive', 'purge']) {
      expect((await post(`action=${action}&list=mails&all=true`)).status).toBe(403);
    }
    expect((await get('view=overview')).body.readOnly).toBe(true);
    expect(await admin.inspect(mails)).toMatchObject({ dead: 1, paused: false });
  });
});

describe('options', () => {
  const start = async (options) =>
    startHttp('Express', { imports: [RedisMqDashboardModule.register(options)] });

  it.each([
    [undefined, 'needs "auth: { username, password }" or "guards"'],
    [{ guards: [], readOnly: true }, 'needs "auth'],
    [{ guards: [undefined] }, 'with a canActivate method'],
    [{ auth: { username: 'ops', password: undefined } }, '"auth.password" must be'],
    [{ auth: { username: 'ops', password: '' } }, '"auth.password" must be'],
    [{ auth, readonly: true }, '"readonly" is not an option'],
    [{ auth, allowedHosts: ['https://ops.example.test'] }, 'an array of host names'],
  ])('refuses to start with %j', async (options, message) => {
    await expect(start(options)).rejects.toThrow(message);
  });

  it('refuses a guard with no canActivate', async () => {
    class AuthMiddleware {
      use() {}
    }
    function AuthGuard() {
      return { canActivate: () => false };
    }
    for (const guard of [AuthMiddleware, AuthGuard]) {
      await expect(start({ guards: [guard] })).rejects.toThrow('with a canActivate method');
    }
    const { origin } = await start({ guards: [AuthGuard()] });
    expect((await clientOf(`${origin}/queues`).get()).status).toBe(403);
  });

  it('never quotes a password', async () => {
    const error = await start({ auth: { user: 'ops', password: 'hunter2' } }).catch(String);
    expect(error).toContain('"auth.username"');
    expect(error).not.toContain('hunter2');
  });

  it('refuses a factory that gives no credentials', async () => {
    const imports = [RedisMqDashboardModule.registerAsync({ useFactory: async () => ({}) })];
    await expect(startHttp('Express', { imports })).rejects.toThrow('needs "auth');
  });

  it('keeps two registrations apart', async () => {
    const viewer = { username: 'viewer', password: 'look' };
    const { origin } = await startHttp('Express', {
      imports: [
        RedisMqDashboardModule.register({ path: 'admin', auth }),
        RedisMqDashboardModule.register({ path: 'look', auth: viewer, readOnly: true }),
      ],
    });
    const asViewer = { authorization: basic('viewer', 'look') };
    const overview = (path, headers) => clientOf(origin + path, headers).get('view=overview');

    expect((await overview('/admin', signedIn)).body.readOnly).toBe(false);
    expect((await overview('/look', asViewer)).body.readOnly).toBe(true);
    expect((await overview('/admin', asViewer)).status).toBe(401);
  });
});
