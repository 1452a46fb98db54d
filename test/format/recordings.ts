/** The recordings of streams, lists and delayed sets, and the facts in which they differ. */
export const RECORDINGS = [
  {
    release: 'cc50ea2',
    file: 'version-1.json',
    orders: {
      deadId: '1798708953764-0',
      failedAt: '2026-12-31T09:22:33.777Z',
      retryAt: '2026-12-31T09:22:54.469Z',
      farAt: '2096-12-13T09:22:47.275Z',
    },
    movements: {
      deadId: '1798708967294-0',
      failedAt: '2026-12-31T09:22:47.302Z',
      retryAt: '2026-12-31T09:23:05.628Z',
      farAt: '2096-12-13T09:22:57.672Z',
    },
    scans: {
      deadId: '1/1798708977708-0',
      failedAt: '2026-12-31T09:22:57.717Z',
      retryAt: '2026-12-31T09:23:16.393Z',
      farAt: '2096-12-13T09:23:08.447Z',
    },
    mails: {
      deadId: '1798708988466871-1000',
      failedAt: '2026-12-31T09:23:08.470Z',
      retryAt: '2026-12-31T09:23:29.189Z',
      farAt: '2096-12-13T09:23:21.989Z',
    },
    deadlines: {
      deadId: 'dead',
      failedAt: '2026-12-31T09:23:22.010Z',
      retryAt: '2026-12-31T09:23:42.709Z',
      farAt: '2096-12-13T09:23:35.500Z',
    },
    generatedId: '1798709015554000-c7167ba85096',
    retryingReminders: 3,
  },
  {
    release: 'a742f14',
    file: 'a742f14-queues.json',
    orders: {
      deadId: '1798766045899-0',
      failedAt: '2027-01-01T01:14:05.993Z',
      retryAt: '2027-01-01T01:14:34.530Z',
      farAt: '2096-12-14T01:14:27.412Z',
    },
    movements: {
      deadId: '1798766067455-0',
      failedAt: '2027-01-01T01:14:27.485Z',
      retryAt: '2027-01-01T01:14:57.618Z',
      farAt: '2096-12-14T01:14:51.661Z',
    },
    scans: {
      deadId: '1/1798766091738-0',
      failedAt: '2027-01-01T01:14:51.760Z',
      retryAt: '2027-01-01T01:15:24.823Z',
      farAt: '2096-12-14T01:15:19.093Z',
    },
    mails: {
      deadId: '1798766119248594-1000',
      failedAt: '2027-01-01T01:15:19.284Z',
      retryAt: '2027-01-01T01:15:51.175Z',
      farAt: '2096-12-14T01:15:44.079Z',
    },
    deadlines: {
      deadId: 'dead',
      failedAt: '2027-01-01T01:15:44.170Z',
      retryAt: '2027-01-01T01:16:09.082Z',
      farAt: '2096-12-14T01:16:00.939Z',
    },
    generatedId: '1798766160999000-b43ff9c6d8a0',
    // It dropped the retry of an id as soon as that was scheduled again.
    retryingReminders: 2,
  },
];
