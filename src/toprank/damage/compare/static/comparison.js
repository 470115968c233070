const CONFIG = { responsive: true, displayModeBar: false };
const LINE_COLOURS = ["#b3261e", "#e69f00", "#1f6f8b", "#2e8b57", "#8a94a0"];
const KINDS = [
  { name: "Intact", marker: { color: "#7fd3ec", size: 4.5, line: { color: "#0b3140", width: 0.5 } } },
  { name: "Destroyed", marker: { color: "#e0161b", size: 7, line: { color: "#fff", width: 1 } } },
];
const [predicted, truth, method] = ["predicted", "truth", "method"].map((id) => document.getElementById(id));

function drawCurves(chart, names) {
  const traces = names.map((name, index) => ({
    name, mode: "lines", line: { color: LINE_COLOURS[index] },
    x: [0, ...curves.falseAlarms], y: [0, ...curves.recall[name]],
  }));
  const axis = (text) => ({ title: { text }, range: [0, 1.02], tickformat: ".0%", fixedrange: true });
  Plotly.newPlot(`roc-${chart}`, traces, {
    font: PLOT_FONT, height: 380, margin: { l: 60, r: 10, t: 10, b: 46 },
    xaxis: axis("Intact buildings listed"), yaxis: axis("Destroyed buildings found"),
    legend: { x: 0.98, y: 0.04, xanchor: "right" },
  }, CONFIG);
}

function drawMap(element, destroyed) {
  const traces = KINDS.map(({ name, marker }, kind) => {
    const rows = [...destroyed.keys()].filter((row) => destroyed[row] === kind);
    return {
      name: `${name} (${rows.length.toLocaleString("en")})`, marker,
      type: scatterType(destroyed.length), mode: "markers", hoverinfo: "text",
      x: rows.map((row) => mapData.x[row]),
      y: rows.map((row) => mapData.y[row]),
      text: rows.map((row) => plainText(mapData.id[row])),
    };
  });
  Plotly.react(element, traces, element.layout ?? mapLayout(mapData, element), CONFIG);
}

function follow(leader, follower) {
  leader.on("plotly_relayout", () => {
    if (follower.leading) return;
    leader.leading = true;
    const { xaxis, yaxis } = leader.layout;
    Plotly.relayout(follower, { "xaxis.range": [...xaxis.range], "yaxis.range": [...yaxis.range] })
      .then(() => { leader.leading = false; });
  });
}

Object.entries(curves.charts).forEach(([chart, names]) => drawCurves(chart, names));
drawMap(predicted, mapData.called[method.value]);
drawMap(truth, mapData.destroyed);
follow(predicted, truth);
follow(truth, predicted);
method.addEventListener("change", () => drawMap(predicted, mapData.called[method.value]));
