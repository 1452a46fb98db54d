// What decoding costs with no care for long integers.
export const decode = (data) => JSON.parse(data.toString());
