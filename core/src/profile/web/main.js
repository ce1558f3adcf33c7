// This file reads the ranks' records, and puts the page together.
"use strict";

/** Returns each rank's last record. A rank that was killed while it wrote has left one that cannot be read. */
function readRecords() {
  const byRank = new Map();
  for (const script of document.querySelectorAll("script[data-rank]")) {
    try {
      const record = JSON.parse(script.textContent);
      byRank.set(record.rank, record);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
    }
  }
  return [...byRank.values()].sort((a, b) => a.rank - b.rank);
}

function describeJob(records) {
  const { seconds } = largest(records, (record) => record.report.seconds).report;
  const lateness = latenessOfRanks(records);
  const late = lateRanks(lateness, seconds);
  // The others go on waiting for a rank that has died, until the launcher ends them.
  const survivors = records.filter((record) => ["finished", "terminated"].includes(record.ending));
  const lateMayHaveDied = late.some(({ rank }) => !survivors.some((record) => record.rank === rank));
  return { ranks: largest(records, (record) => record.ranks).ranks, seconds, lateness, late, lateMayHaveDied };
}

function warnings(records, job) {
  const about = (kind, ranks, text) => (ranks.length === 0 ? null : element(kind, `${ranksText(ranks)}: ${text}`));
  const where = (holds) => records.filter(holds).map((record) => record.rank);
  const present = new Set(records.map((record) => record.rank));
  const missing = Array.from({ length: job.ranks }, (_, rank) => rank).filter((rank) => !present.has(rank));
  return [
    about("p.alarm", where((record) => record.report.out_of_memory), "an allocation failed."),
    about("p.alarm", where((record) => record.ending === "out_of_memory" && !record.report.out_of_memory),
      "a collective call threw OutOfMemory."),
    about("p.alarm", where((record) => record.ending === "aborted"), "the program called MPI_Abort."),
    about("p.alarm", where((record) => record.ending === "terminated"), "ended by SIGTERM, as when another rank fails or the job's time is up."),
    about("p.alarm", missing, "missing from this page. A rank is missing if it is still running, was killed, " +
      "never called twinmem, or found the page full."),
    about("p.note", where((record) => record.shortened), "only the largest rows are listed, so that the page stays under 10 MiB."),
    canPlot ? null : element("p.note", "This page has no plots, since twinmem was built without Chart.js (Debian's libjs-chart.js)."),
  ];
}

/** The address holds the choice, as in run.html#rank=3. */
function rankChooser(records, chosen) {
  const select = element("select");
  select.add(new Option("all ranks", ""));
  for (const { rank } of records) select.add(new Option(`rank ${rank}`, `rank=${rank}`, false, rank === chosen?.rank));
  select.onchange = () => (location.hash = select.value);
  return element("label", " Show ", select);
}

function pageElements(records) {
  if (records.length === 0) {
    return [
      element("h1", "twinmem profile"),
      element("p.alarm", "No rank has written its report. The program is still running, or it was killed."),
    ];
  }
  const job = describeJob(records);
  const chosen = records.find((record) => location.hash === `#rank=${record.rank}`);
  const questions = [
    ["changes", "1. What should I change first?", changesSection],
    ["memory", "2. Who held the memory?", memorySection],
    ["transfers", "3. Which lines moved the bytes, and how fast?", transfersSection],
    ["messages", "4. What did halos and MPI messages cost?", messagesSection],
  ];
  const title = `twinmem profile of ${printable(records[0].program, 80)}`;
  document.title = title;
  return [
    element("h1", title),
    element("p", `The run took ${secondsText(job.seconds)} on ${countOf(job.ranks, "rank")}, from its first use of twinmem.`,
      records.length > 1 ? rankChooser(records, chosen) : null),
    warnings(records, job),
    questions.map(([id, question, answer]) =>
      Object.assign(element("section", element("h2", question), answer(chosen ? [chosen] : records, job)), { id })),
  ];
}

document.addEventListener("DOMContentLoaded", () => {
  const records = readRecords();
  const show = () => {
    document.querySelector("main").replaceWith(element("main", pageElements(records)));
    drawPlots();
  };
  window.addEventListener("hashchange", show);
  show();
});
