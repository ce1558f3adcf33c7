// This file answers the first question: what to change first.
"use strict";

/** One change mends a line for all its labels, so each rank's savings at a line are summed. */
function suggestionsByLine(records) {
  const key = (row) => [row.record.rank, row.waste, row.site, row.site.file === "" ? row.label : ""];
  return groupsOf(rowsOf(records, "suggestions"), key).map((rows) => {
    const most = largest(rows, (row) => row.saved_seconds);
    if (rows.length === 1) return most;
    return {
      ...most,
      label: most.site.file === "" ? most.label : "",
      saved_seconds: Math.min(sum(rows, (row) => row.saved_seconds), most.record.report.seconds),
      evidence: `This sums the line's ${countText(rows.length)} suggestions. The largest, ${secondsText(most.saved_seconds)}, ` +
        `is for ${most.label === "" ? "no label" : `“${printable(most.label, 120)}”`}. ${most.evidence}`,
    };
  });
}

/** The slowest rank sets a job's time, so a suggestion that several ranks share has the largest one's figures. */
function suggestedChanges(records) {
  return groupsOf(suggestionsByLine(records), (row) => [row.waste, row.site, row.site.file === "" ? row.label : ""]).map((rows) => {
    const worst = largest(rows, (row) => row.saved_seconds);
    const ranks = records.length > 1 ? ` This is rank ${worst.record.rank}${rows.length > 1 ? `, the worst of ${countText(rows.length)}` : ""}.` : "";
    return {
      seconds: worst.saved_seconds,
      where: [siteElement(worst.site), worst.label === "" ? null : element("div", nameElement(worst.label))],
      place: () => ["At ", siteElement(worst.site), worst.label === "" ? null : [", for ", nameElement(worst.label)], ": "],
      advice: printable(worst.advice, 1000),
      evidence: printable(worst.evidence, 1000) + ranks,
    };
  });
}

/** Returns the change that would shorten the waits for other ranks, in a list that is empty if there is none. */
function messageChanges(records, { late, lateMayHaveDied, seconds }) {
  if (lateMayHaveDied) return [];
  if (late.length > 0) {
    return [{
      seconds: late[0].lateness,
      where: lateRanksText(late),
      place: () => latenessVerdict(late),
      advice: "Move work from there to the other ranks, or find what slows it.",
      evidence: `${latenessEvidence(late)} No more than the difference of the two waits could be saved.`,
    }];
  }
  // The stream of a bound exchange may have run other work while its messages were on their way.
  const blocking = rowsOf(records, "messages").filter((row) => !row.operation.includes("bind"));
  const worst = largest(blocking, (row) => row.wait_seconds);
  if (!worst || worst.wait_seconds < 0.01 * seconds) return [];
  return [{
    seconds: worst.wait_seconds,
    where: operationElement(worst),
    place: () => ["In ", operationElement(worst), ": "],
    advice: "Do other work between the start of the messages and the wait for them, or send fewer.",
    evidence: `Rank ${worst.record.rank} waited ${secondsText(worst.wait_seconds)} for messages in ` +
      `${countOf(worst.calls, "call")}, which is the most that this could save.`,
  }];
}

function deviceWaits(records) {
  const rows = groupsOf(rowsOf(records, "waits"), (row) => row.site).map((group) => largest(group, (row) => row.seconds));
  if (rows.length === 0) return null;
  return details(
    "Where the host waited for the device",
    table([
      ["Line", (row) => siteElement(row.site)],
      ["Waits", (row) => countText(row.waits), "figure"],
      [records.length > 1 ? "Time, on the rank with most" : "Time", (row) => secondsText(row.seconds), "figure"],
    ], largestFirst(rows, (row) => row.seconds)));
}

function changesSection(records, job) {
  const changes = largestFirst([...suggestedChanges(records), ...messageChanges(records, job)], (row) => row.seconds);
  const ranOut = records.some((record) => record.report.out_of_memory && record.ending !== "finished");
  const mustFit = element("p.answer", element("b", "Make the run fit in memory."), " Question 2 says what held it.");
  if (changes.length === 0) {
    if (ranOut) return [mustFit, deviceWaits(records)];
    return [
      element("p.answer", "Nothing was found. twinmem looked for allocations in a loop, pageable copies, " +
        "many small copies, uploads of unchanged bytes, and time spent waiting."),
      deviceWaits(records),
    ];
  }
  const [first] = changes;
  const saving = `${secondsText(first.seconds)}, ${shareText(first.seconds, job.seconds)} of the run`;
  const answer = first.seconds < 0.01 * job.seconds
    ? `Nothing that was measured is worth changing. The largest saving is ${saving}.`
    : [first.place(), first.advice, " ", element("b", `That could save up to ${saving}.`)];
  return [
    ranOut ? mustFit : element("p.answer", answer),
    table([
      ["Could\u00a0save", (row) => secondsText(row.seconds), "figure"],
      ["Where", (row) => row.where],
      ["What to change, and what was measured", (row) => [row.advice, element("div.note", row.evidence)], "wide"],
    ], changes, 4),
    changes.length > 1 ? element("p.note", "Savings can overlap, so they do not add up.") : null,
    deviceWaits(records),
  ];
}
