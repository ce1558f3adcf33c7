// This file answers the third question: which lines moved how many bytes, and how fast.
"use strict";

const directionNames = { to_device: "to the device", to_host: "to the host", on_device: "within the device", on_host: "within the host" };
const formNames = { box: "box", batch: "batch", replay: "in a graph" };

/** Returns the mean speed of the link in that direction, or 0 if no rank has measured it. */
function linkSpeed(records, direction) {
  const speeds = records.map((record) => record.report.link?.[`${direction}_bytes_per_second`]).filter(Boolean);
  return speeds.length === 0 ? 0 : sum(speeds, (speed) => speed) / speeds.length;
}

/** Sums the rows that have equal keys. */
function transferRows(records, key) {
  const groups = groupsOf(rowsOf(records, "transfers"), key);
  return largestFirst(groups.map((rows) => {
    // Only some copies are timed, so each row's speed counts for all its bytes.
    const timed = rows.filter((row) => row.timed.bytes > 0);
    const seconds = sum(timed, (row) => (row.timed_seconds * row.all.bytes) / row.timed.bytes);
    return {
      ...rows[0],
      copies: sum(rows, (row) => row.all.copies),
      bytes: sum(rows, (row) => row.all.bytes),
      speed: seconds > 0 ? sum(timed, (row) => row.all.bytes) / seconds : 0,
      link: linkSpeed(rows.map((row) => row.record), rows[0].direction),
    };
  }), (row) => row.bytes);
}

function linkText(records) {
  const [up, down] = ["to_device", "to_host"].map((direction) => linkSpeed(records, direction));
  if (up === 0) return "The peak copy speed was not measured in this run.";
  return `Large pinned copies peaked at ${speedText(up)} to the device and ${speedText(down)} to the host in this run.`;
}

function stagedCopies(records) {
  const groups = groupsOf(rowsOf(records, "staged"), (row) => row.call);
  if (groups.length === 0) return null;
  const bytesColumn = (heading, direction) => [heading, (rows) => bytesText(sum(rows, (row) => row[direction].bytes)), "figure"];
  return details("Device buffers that were staged for MPI", table([
    ["Call", (rows) => nameElement(rows[0].call)],
    bytesColumn("To the host", "to_host"),
    bytesColumn("To the device", "to_device"),
    bytesColumn("Within the device", "on_device"),
  ], groups));
}

function transfersSection(records) {
  const rows = transferRows(records, (row) => [row.site, row.label, row.direction, row.form, row.pageable]);
  if (rows.length === 0) return [element("p.answer", "twinmem saw no copy outside halos and messages."), stagedCopies(records)];
  const [first] = transferRows(records, (row) => [row.site, row.direction]);
  const howText = (row) => [directionNames[row.direction], row.pageable && "pageable", formNames[row.form]].filter(Boolean).join(", ");
  const beside = first.link > 0 ? `, which is ${shareText(first.speed, first.link)} of the peak speed` : "";
  return [
    element("p.answer",
      siteElement(first.site), " moved the most: ", element("b", bytesText(first.bytes)), ` ${directionNames[first.direction]}`,
      first.speed > 0 ? ` at ${speedText(first.speed)}${beside}.` : "."),
    table([
      ["Line", (row) => siteElement(row.site)],
      ["Label", (row) => nameElement(row.label)],
      ["Direction", howText],
      ["Copies", (row) => countText(row.copies), "figure"],
      ["Moved", (row) => bytesText(row.bytes), "figure"],
      ["Speed", (row) => (row.speed > 0 ? speedText(row.speed) : "not timed"), "figure"],
      ["Of peak", (row) => (row.speed > 0 ? shareText(row.speed, row.link) : "–"), "figure"],
    ], rows, 6),
    element("p.note", linkText(records), records.length > 1 ? " Copies and bytes are summed over the ranks, and a speed is that of one rank." : null),
    stagedCopies(records),
  ];
}
