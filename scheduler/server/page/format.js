// Formats numbers, durations and Kubernetes quantities.

const IN_BYTES = /^(memory|ephemeral-storage|hugepages-.*)$/;
const UNITS = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const POWERS_OF_TEN = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

export const number = (value, digits = 0) =>
  value.toLocaleString("en", { maximumFractionDigits: digits });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const pairs = (object) => Object.entries(object).map(([key, value]) => `${key}=${value}`);
export const taint = ({ key, value, effect }) => `${key}${value && `=${value}`}:${effect}`;

export function duration(seconds) {
  if (seconds < 120) return `${number(seconds)} s`;
  return seconds < 7200 ? `${number(seconds / 60)} min` : `${number(seconds / 3600)} h`;
}

/** The value of a Kubernetes quantity, such as `500m`. A missing quantity counts as 0. */
export function quantity(text = 0) {
  const [, digits, unit] = String(text).match(/^(.*?)([KMGTPE]i|[numkMGTPE])?$/);
  const factor = unit?.[1] ? 1024 ** UNITS.indexOf(unit) : 10 ** (POWERS_OF_TEN[unit] ?? 0);
  return Number(digits) * factor;
}

/** Rounds down, so that 100% means full. The 1e-9 absorbs floating-point error. */
export const percent = (part, whole) =>
  `${number(Math.floor((100 * part) / whole + 1e-9) || 0)}%`;

export function amount(resource, value) {
  if (resource === "cpu") return value > 0 && value < 1000 ? `${value}m` : number(value / 1000, 2);
  if (!IN_BYTES.test(resource) || value < 1024) return number(value, 2);
  const power = Math.min(Math.floor(Math.log2(value) / 10), UNITS.length - 1);
  return number(value / 1024 ** power, 1) + UNITS[power];
}

export const amounts = (requests) =>
  Object.entries(requests).map(([name, value]) => `${amount(name, value)} ${name}`).join(", ");

export const use = (resource, requested, allocatable) =>
  `${amount(resource, requested)} of ${amount(resource, allocatable)}`;
