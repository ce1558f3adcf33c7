// These functions plot with Chart.js. They return null if twinmem was built without it.
"use strict";

const canPlot = typeof Chart !== "undefined";
const plotColours = [
  "#3b74c4", "#e58a2f", "#3d9c6b", "#c9504a", "#8a68bd", "#2fa5b5",
  "#b5932a", "#cf6fa6", "#7a5c44", "#86b04a", "#274b7f", "#f0b57a", "#9aa3b0",
];

// Chart.js takes a plot's size from the page, so plots are drawn once their elements are on it.
const pendingPlots = [];

function drawPlots() {
  if (!canPlot) return;
  for (const chart of Object.values(Chart.instances)) chart.destroy();
  for (const [canvas, settings] of pendingPlots.splice(0)) new Chart(canvas, settings);
}

function plot(description, type, data, scales, valueText, titleText) {
  if (!canPlot) return null;
  const canvas = element("canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", description);
  const tooltip = {
    filter: (item) => item.parsed.y > 0,
    callbacks: {
      title: (items) => (items.length > 0 ? titleText(items[0]) : ""),
      label: (item) => `${item.dataset.label}: ${valueText(item.parsed.y)}`,
    },
  };
  const options = {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "index", intersect: false },
    plugins: { legend: { position: "bottom", labels: { boxWidth: 10, padding: 6 } }, tooltip },
    scales,
  };
  pendingPlots.push([canvas, { type, data, options }]);
  return element("div.plot", canvas);
}

/** Stacks series of `{name, bytes}` as steps of `interval` seconds. */
function memoryPlot(description, series, interval, peak) {
  const datasets = series.map(({ name, bytes }, index) => ({
    label: printable(name, 28),
    data: [...bytes, bytes.at(-1)].map((y, i) => ({ x: i * interval, y })),
    backgroundColor: plotColours[index % plotColours.length],
    fill: index === 0 ? "origin" : "-1",
    stepped: true,
    borderWidth: 0,
    pointRadius: 0,
  }));
  // Ticks at a power of two are round numbers of KiB, MiB or GiB.
  const stepSize = 2 ** Math.max(0, Math.ceil(Math.log2(peak / 5)));
  const scales = {
    x: { type: "linear", max: series[0].bytes.length * interval, ticks: { maxTicksLimit: 7, callback: secondsText } },
    y: { stacked: true, min: 0, suggestedMax: 1.05 * peak, ticks: { stepSize, callback: bytesText } },
  };
  return plot(description, "line", { datasets }, scales, bytesText, (item) => `At ${secondsText(item.parsed.x)}`);
}

/** Sets series of `{name, seconds}` side by side, with a group of bars for each label. */
function secondsPlot(description, labels, series) {
  const datasets = series.map(({ name, seconds }, index) => ({
    label: name,
    data: seconds,
    backgroundColor: plotColours[index],
    categoryPercentage: Math.min(0.8, 0.1 * labels.length),
  }));
  const scales = { x: { grid: { display: false } }, y: { min: 0, ticks: { maxTicksLimit: 6, callback: secondsText } } };
  return plot(description, "bar", { labels, datasets }, scales, secondsText, (item) => item.label);
}
