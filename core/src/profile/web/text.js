// These functions turn figures and names into text.
"use strict";

function digits(value) {
  return value >= 100 ? value.toFixed(0) : String(Number(value.toPrecision(3)));
}

function bytesText(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.max(0, Math.min(Math.floor(Math.log2(bytes) / 10), units.length - 1));
  return `${digits(bytes / 1024 ** power)} ${units[power]}`;
}

function secondsText(seconds) {
  if (seconds >= 1 || seconds === 0) return `${digits(seconds)} s`;
  return seconds >= 1e-3 ? `${digits(seconds * 1e3)} ms` : `${digits(seconds * 1e6)} µs`;
}

function speedText(bytesPerSecond) {
  return bytesPerSecond >= 1e9 ? `${digits(bytesPerSecond / 1e9)} GB/s` : `${digits(bytesPerSecond / 1e6)} MB/s`;
}

function shareText(part, whole) {
  if (!(whole > 0)) return "–";
  const percent = (100 * part) / whole;
  return percent > 0 && percent < 1 ? "under 1%" : `${percent.toFixed(0)}%`;
}

function countText(count) {
  return count.toLocaleString("en-US");
}

function countOf(count, noun) {
  return `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Returns text such as "Ranks 1, 4–7" for ranks in increasing order. */
function ranksText(ranks) {
  const runs = [];
  for (const rank of ranks) {
    if (runs.at(-1)?.last === rank - 1) runs.at(-1).last = rank;
    else runs.push({ first: rank, last: rank });
  }
  const shown = runs.slice(0, 12).map(({ first, last }) => (first === last ? first : `${first}–${last}`));
  const more = runs.length > shown.length ? `, … (${countText(ranks.length)} in all)` : "";
  return `${ranks.length === 1 ? "Rank" : "Ranks"} ${shown.join(", ")}${more}`;
}

/** Shows control characters as escapes, and cuts the text to `most` characters. */
function printable(text, most) {
  const shown = text.replace(/\p{Cc}/gu, (c) => `\\x${c.charCodeAt(0).toString(16).padStart(2, "0")}`);
  return shown.length > most ? `${shown.slice(0, most - 1)}…` : shown;
}

/** Code with no debug information has a function's name in place of a file, and line 0. */
function siteText(site) {
  if (site.line === 0) return site.file;
  return `${site.file.slice(site.file.lastIndexOf("/") + 1)}:${site.line}`;
}

function sum(items, value) {
  return items.reduce((total, item) => total + value(item), 0);
}

/** Returns the first item with the largest value, or undefined if there is none. */
function largest(items, value) {
  return items.reduce((best, item) => (value(item) > value(best) ? item : best), items[0]);
}

function largestFirst(items, value) {
  return [...items].sort((a, b) => value(b) - value(a));
}

/** Returns the rows of one list of all those records, each with its record. */
function rowsOf(records, list) {
  return records.flatMap((record) => record.report[list].map((row) => ({ ...row, record })));
}

/** Returns lists of the rows that have equal keys. */
function groupsOf(rows, key) {
  const groups = new Map();
  for (const row of rows) {
    const name = JSON.stringify(key(row));
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(row);
  }
  return [...groups.values()];
}
