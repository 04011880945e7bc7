export const count = (n) => n.toLocaleString("en");

export const rate = (n) => n.toLocaleString("en", { maximumSignificantDigits: n < 100 ? 3 : undefined, maximumFractionDigits: 0 }) + "/s";

export function span(seconds) {
  if (seconds == null) return "?";
  const s = Math.round(seconds);
  if (s < 90) return `${s} s`;
  if (s < 5400) return `${Math.round(s / 60)} min`;
  return s < 172800 ? `${(s / 3600).toFixed(1)} h` : `${(s / 86400).toFixed(1)} days`;
}

// Counts from Redis's time, since the reader's clock may be wrong.
export function relative(time, now) {
  const seconds = (Date.parse(time) - Date.parse(now)) / 1000;
  return seconds >= 0 ? `in ${span(seconds)}` : `${span(-seconds)} ago`;
}

export const tenantName = (name) => name || "(no tenant)";
