// These functions find the rank that the others have waited for.
//
// A rank that waits for a late rank keeps its own peers waiting in turn. A rank's lateness is therefore the
// longest time that one other rank waited for it, less the time that it waited itself. A wait in a collective
// call counts for every other rank that has made one.
"use strict";

/**
 * Returns `{rank, ownWait, waitedFor, waiter, lateness}` for each rank that has messages or is waited for, latest
 * first. `waiter` is the entry of the rank that has waited `waitedFor`, and `ownWait` is null if it is unknown.
 */
function latenessOfRanks(records) {
  const ranks = new Map();
  const entryOf = (rank) => {
    if (!ranks.has(rank)) ranks.set(rank, { rank, ownWait: null, inCollectives: 0, waitedFor: 0 });
    return ranks.get(rank);
  };
  const addWait = (waiter, entry, seconds) => {
    const waitedFor = seconds + (entry.inCollectives > 0 ? waiter.inCollectives : 0);
    if (waiter !== entry && waitedFor > entry.waitedFor) Object.assign(entry, { waitedFor, waiter, directWait: seconds });
  };
  for (const { rank, report } of records) {
    if (report.messages.length === 0) continue;
    entryOf(rank).ownWait = sum(report.messages, (row) => row.wait_seconds);
    entryOf(rank).inCollectives = sum(report.messages, (row) => row.collective_wait_seconds);
  }
  for (const waiter of largestFirst([...ranks.values()], (entry) => entry.inCollectives).slice(0, 2)) {
    for (const entry of ranks.values()) addWait(waiter, entry, 0);
  }
  for (const { rank, report } of records) {
    const peers = report.messages.flatMap((row) => row.peers).filter((peer) => peer.rank >= 0);
    for (const rows of groupsOf(peers, (peer) => peer.rank))
      addWait(entryOf(rank), entryOf(rows[0].rank), sum(rows, (peer) => peer.wait_seconds ?? 0));
  }
  const all = [...ranks.values()].map((entry) => ({ ...entry, lateness: entry.waitedFor - (entry.ownWait ?? 0) }));
  return largestFirst(all, (entry) => entry.lateness);
}

/** Returns the entries of the ranks that were clearly late. Sampled waits are not exact to better than 20 ms. */
function lateRanks(lateness, runSeconds) {
  const least = Math.max(0.02, 0.02 * runSeconds, 0.8 * (lateness[0]?.lateness ?? 0));
  const late = lateness.filter((entry) => entry.lateness >= Math.max(least, 0.25 * entry.waitedFor));
  // A rank with no report may only have passed on another's delay.
  const known = late.filter((entry) => entry.ownWait !== null);
  return known.length > 0 ? known : late;
}

/** Only the root waits in a gather, so a rank that has not waited in a collective call need not have been late. */
function isAmbiguous(late) {
  return late.length > 1 && late.some((entry) => entry.directWait < 0.5 * entry.waitedFor);
}

function lateRanksText(late) {
  const text = ranksText(late.map((entry) => entry.rank).sort((a, b) => a - b));
  return isAmbiguous(late) ? `At least one of ${text.toLowerCase()}` : text;
}

function latenessVerdict(late) {
  return `${lateRanksText(late)} ${late.length === 1 || isAmbiguous(late) ? "was" : "were"} late. `;
}

function latenessEvidence(late) {
  const [{ rank, ownWait, waitedFor, directWait, waiter }] = late;
  if (isAmbiguous(late)) {
    return `Rank ${waiter.rank} waited ${secondsText(waitedFor)}, and a collective call does not show for whom. ` +
      `Rank ${rank} waited ${ownWait === null ? "for an unknown time" : `only ${secondsText(ownWait)}`}.`;
  }
  const own = ownWait === null ? "whose own waits are not on this page" : `which itself waited ${secondsText(ownWait)}`;
  const shared = directWait > 0.9 * waitedFor ? "" :
    ` That counts ${secondsText(waitedFor - directWait)} in which rank ${waiter.rank} waited for no one peer, as in a collective call.`;
  return `Rank ${waiter.rank} waited ${secondsText(waitedFor)} for rank ${rank}, ${own}.${shared}`;
}
