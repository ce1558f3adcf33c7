// This file answers the fourth question: what halos and MPI messages cost, and which rank was late.
"use strict";

const measureNotes = {
  sampled: "A wait marked “sampled” is a stream's, and was looked at every 5 ms.",
  host_only: "A wait marked “host only” leaves out the stream's wait for the peer's stream, which was not measured.",
  none: "NCCL does not show which peer a stream is waiting for, so only the plan's wait was sampled.",
};

function operationElement({ operation, site }) {
  return [nameElement(operation), site.file === "" ? null : [" from ", siteElement(site)]];
}

function latenessAnswer(messages, job) {
  const { late } = job;
  if (job.lateMayHaveDied)
    return [element("b", `${lateRanksText(late)} may have died while others waited. `), latenessEvidence(late)];
  if (late.length > 0)
    return [element("b", latenessVerdict(late)), latenessEvidence(late)];
  const waits = groupsOf(messages, (row) => row.record.rank).map((rows) => sum(rows, (row) => row.wait_seconds));
  const most = largest(waits, (seconds) => seconds);
  const cost = `${secondsText(most)}, ${shareText(most, job.seconds)} of the run.`;
  if (job.ranks === 1) return `There was one rank, so none was late. It waited for messages for ${cost}`;
  return [element("b", "No rank was clearly later than the others. "), `${waits.length > 1 ? "The longest" : "The time"} that a rank waited for messages was ${cost}`];
}

function latenessPlot(lateness) {
  const most = 32;
  if (lateness.length < 2) return null;
  const shown = lateness.slice(0, most).sort((a, b) => a.rank - b.rank);
  const made = secondsPlot("The waits of each rank", shown.map((entry) => `rank ${entry.rank}`), [
    { name: "It waited for others", seconds: shown.map((entry) => entry.ownWait) },
    { name: "Another rank waited for it", seconds: shown.map((entry) => entry.waitedFor) },
  ]);
  return [made, made && lateness.length > most ? element("p.note", `The plot shows the ${most} latest ranks.`) : null];
}

function operationsTable(messages, hasSeveralRanks) {
  const most = (rows, key) => largest(rows, (row) => row[key])[key];
  const groups = groupsOf(messages, (row) => [row.operation, row.site]);
  return [
    table([
      ["Plan or call", (rows) => operationElement(rows[0]), "wide"],
      ["Rounds or calls", (rows) => countText(most(rows, "calls")), "figure"],
      ["Sent", (rows) => bytesText(sum(rows, (row) => row.bytes_sent)), "figure"],
      ["Host in the calls", (rows) => secondsText(most(rows, "call_seconds")), "figure"],
      ["Waiting", (rows) => secondsText(most(rows, "wait_seconds")), "figure"],
    ], largestFirst(groups, (rows) => most(rows, "wait_seconds")), 6),
    hasSeveralRanks ? element("p.note", "Bytes are summed over the ranks. Each other figure is the largest of any rank.") : null,
  ];
}

function peersTable(messages) {
  const peers = messages.flatMap((row) => row.peers.map((peer) => ({ ...peer, row })));
  if (peers.length === 0) return null;
  const mark = { sampled: ", sampled", host_only: ", host only" };
  const waitText = (peer) => (peer.measure === "none" ? "not measured" : secondsText(peer.wait_seconds) + (mark[peer.measure] ?? ""));
  const notes = Object.keys(measureNotes).filter((measure) => peers.some((peer) => peer.measure === measure));
  return [
    element("h3", "By peer"),
    table([
      ["Plan or call", (peer) => operationElement(peer.row), "wide"],
      ["Rank", (peer) => String(peer.row.record.rank), "figure"],
      ["Peer", (peer) => (peer.rank < 0 ? "others" : String(peer.rank)), "figure"],
      ["Transport", (peer) => peer.transport],
      ["Sent to the peer", (peer) => bytesText(peer.bytes_sent), "figure"],
      ["Waiting for the peer", waitText, "figure"],
    ], largestFirst(peers, (peer) => peer.wait_seconds ?? 0), 6),
    element("p.note", ["A wait for several peers counts for each.", ...notes.map((measure) => measureNotes[measure])].join(" ")),
  ];
}

function messagesSection(records, job) {
  const messages = rowsOf(records, "messages");
  if (messages.length === 0)
    return element("p.answer", "twinmem saw no halo exchange or MPI message. It sees a program's own MPI calls only under twinmem-run.");
  return [
    element("p.answer", latenessAnswer(messages, job)),
    latenessPlot(job.lateness),
    operationsTable(messages, records.length > 1),
    peersTable(messages),
  ];
}
