// The declared schedule. Under `missed: 'once'`, an occurrence is left out only if the next is due as well.
export const SCHEDULE = { name: 'scheduled', every: 1_000 };
