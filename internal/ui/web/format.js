const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const compact = (n) => short.format(Math.round(n * 100) / 100);

/** @param {number | undefined} n */
export const rate = (n) => (n === undefined ? "–" : `${compact(n)}/s`);

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} s */
export const seconds = (s) => (s === 0 ? "0" : s < 1 ? `${compact(s * 1000)} ms` : `${compact(s)} s`);

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${count(Number((n / 1024 ** power).toFixed(1)))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Gives a local time, with its date unless that is today. @param {string | number} time */
export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString("sv", { dateStyle: today ? undefined : "short", timeStyle: "medium" });
}

/** @param {string} text @param {number} most */
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** Spells out control characters, and those that would reorder the text around them. @param {string} text */
export const visible = (text) =>
  text.replace(/[^\P{Cc}\n\t]|\p{Bidi_Control}/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** Shows one of the user's values. @param {unknown} v */
export const value = (v) => (v === undefined ? "" : visible(clip(typeof v === "string" ? v : JSON.stringify(v), 2000)));

/** @param {unknown} error */
export const reason = (error) => visible(error instanceof Error ? error.message : String(error));
