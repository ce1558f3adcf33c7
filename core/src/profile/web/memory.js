// This file answers the second question: who held the memory.
"use strict";

const memoryNames = { device: "device", pinned: "pinned host", pageable: "pageable host", unified: "unified" };

function memoryName(type) {
  return type in memoryNames ? `${memoryNames[type]} memory` : "memory";
}

function holderText({ label, site, callers }) {
  if (label === "(others)" && site.file !== "") return `(others) from ${siteText(site)}`;
  return label || [site, ...callers.slice(0, 1)].map(siteText).filter(Boolean).join(" ← ") || "no label";
}

function stackElement({ label, site, callers }) {
  if (label === "(others)" && site.file === "") return "";
  return [siteElement(site), callers.map((caller) => element("div.note", "called from ", siteElement(caller)))];
}

function holdersTable(holders, total) {
  return table([
    ["Label", (holder) => (holder.label === "" ? "no label" : nameElement(holder.label))],
    ["Allocated at", stackElement],
    ["Held", (holder) => bytesText(holder.bytes), "figure"],
    ["Share", (holder) => shareText(holder.bytes, total), "figure"],
  ], holders, 5);
}

function failureElements({ failures, seconds, type, request, message, holders }) {
  const total = sum(holders, (holder) => holder.bytes);
  return [
    element("p.alarm",
      element("b", `The ${memoryName(type)} ran out after ${secondsText(seconds)}. `),
      siteElement(request.site), ` asked for ${request.bytes === 0 ? "more" : bytesText(request.bytes)}`,
      request.label === "" ? null : [" for ", nameElement(request.label)],
      holders.length === 0 ? "." : [", while ", nameElement(holderText(holders[0])), ` held the most, ${bytesText(holders[0].bytes)}.`],
      failures > 1 ? ` This is the last of ${countOf(failures, "failure")}.` : null),
    element("p.note", printable(message, 2000)),
    holders.length === 0 ? null : [element("h3", `Held when it ran out: ${bytesText(total)}`), holdersTable(holders, total)],
  ];
}

function sideElement({ type, peak_bytes, peak_seconds, at_peak, interval_seconds, series }) {
  const name = memoryName(type);
  const named = series.map(({ holder, bytes }) => ({ name: holderText(holder), bytes }));
  return element("div",
    element("h3", `Peak of ${name}: ${bytesText(peak_bytes)} at ${secondsText(peak_seconds)}`),
    named[0]?.bytes.length > 0 ? memoryPlot(`The ${name} over time`, named, interval_seconds, peak_bytes) : null,
    at_peak.length > 0 ? holdersTable(at_peak, peak_bytes) : null);
}

/** The device's memory is the scarcest, so the answer is about that if the rank has used any. */
function mainSide({ report }) {
  return report.memory.find((side) => side.type === "device") ?? largest(report.memory, (side) => side.peak_bytes);
}

function memorySection(records) {
  const failures = records.filter((record) => record.report.out_of_memory);
  const failed = largest(failures, (record) => (record.ending === "finished" ? 0 : 2) + (record.shortened ? 0 : 1));
  const record = failed ?? largest(records, (one) => mainSide(one)?.peak_bytes ?? 0);
  const side = mainSide(record);
  const which = records.length === 1 ? null : element("p.note",
    `This is rank ${record.rank}, which ${failed ? "ran out of memory" : "had the highest peak"}. ` +
    "Choose another at the top of the page.");
  const sides = element("div.columns", record.report.memory.map(sideElement));
  if (failed) return [failureElements(record.report.out_of_memory), which, sides];
  if (!side) return element("p.answer", "twinmem saw no allocation.");
  const [holder] = side.at_peak;
  return [
    element("p.answer",
      `The ${memoryName(side.type)} peaked at `, element("b", bytesText(side.peak_bytes)),
      holder ? [", when ", nameElement(holderText(holder)), ` held the most, ${bytesText(holder.bytes)}. `] : ". ",
      "No allocation failed."),
    which,
    sides,
  ];
}
