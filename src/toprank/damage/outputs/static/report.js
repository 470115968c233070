const CONFIG = { responsive: true, displayModeBar: false };
const BAND_MARKERS = [
  { color: "#e0161b", size: 11, line: { color: "#fff", width: 1.5 } },
  { color: "#ff8c1a", size: 8, line: { color: "#3a2000", width: 0.6 } },
  { color: "#ffe94a", size: 5.5, line: { color: "#3a2000", width: 0.4 } },
  { color: "#7fd3ec", size: 3.5 },
  { color: "#c9a7ff", size: 7, symbol: "x", line: { color: "#32205c", width: 0.5 } },
  { color: "#2e8b57", size: 5, symbol: "square", line: { color: "#fff", width: 0.5 } },
  { color: "#7a0019", size: 10, symbol: "diamond", line: { color: "#fff", width: 1.2 } },
];
const DRAWING_ORDER = [3, 5, 4, 2, 1, 0, 6];
const GRID_SHADES = ["#fee5d966", "#fcae91aa", "#fb6a4abb", "#cb181dcc"];

function drawMap() {
  const element = document.getElementById("map");
  const scale = Math.max(0.5, Math.min(1, element.clientWidth / 900, (4000 / mapData.x.length) ** 0.25));
  const traces = mapData.bands.map((name, band) => {
    const rows = [...mapData.band.keys()].filter((row) => mapData.band[row] === band);
    return {
      name, type: scatterType(mapData.x.length), mode: "markers", hoverinfo: "text", customdata: rows,
      marker: { ...BAND_MARKERS[band], size: BAND_MARKERS[band].size * scale },
      x: rows.map((row) => mapData.x[row]),
      y: rows.map((row) => mapData.y[row]),
      text: rows.map((row) => `<b>${mapData.note[row]}</b><br>${plainText(mapData.id[row])}<br>${mapData.place[row]}`),
    };
  });
  const drawn = DRAWING_ORDER.map((band) => traces[band]).filter((trace) => trace?.x.length);
  Plotly.newPlot(element, drawn, mapLayout(mapData, element), CONFIG);
  element.on("plotly_click", ({ points }) => {
    const card = document.getElementById(mapData.note[points[0].customdata].replace("Rank ", "rank-"));
    if (card) location.hash = card.id;
  });
}

function drawGrid() {
  const element = document.getElementById("grid");
  const expected = "expected_destroyed" in gridCells[0];
  const [column, meaning] = expected ? ["expected_destroyed", "expected destroyed"] : ["in_top_tenth", "in the top 10%"];
  const step = Math.max(1, Math.ceil(Math.max(...gridCells.map((cell) => cell[column])) / GRID_SHADES.length));
  const shadeOf = (cell) => (cell.seen && cell[column] !== null ? Math.max(0, Math.ceil(cell[column] / step) - 1) : -1);
  const squares = (shade, name, fillcolor) => {
    const cells = gridCells.filter((cell) => shadeOf(cell) === shade);
    const ring = (axis, turns) => cells.flatMap((cell) => [...turns.map((turn) => cell[axis] + turn * cellMetres), null]);
    return {
      name, fillcolor, fill: "toself", mode: "lines", line: { color: "#fff9", width: 0.6 }, hoverinfo: "skip",
      x: ring("x", [0, 1, 1, 0, 0]), y: ring("y", [0, 0, 1, 1, 0]),
    };
  };
  const hints = {
    mode: "markers", marker: { opacity: 0 }, showlegend: false, hoverinfo: "text",
    x: gridCells.map((cell) => cell.x + cellMetres / 2), y: gridCells.map((cell) => cell.y + cellMetres / 2),
    text: gridCells.map((cell) => (
      `<b>${cell.cell}</b><br>${cell.seen} of ${cell.buildings} seen<br>${cell[column] ?? "unknown"} ${meaning}`
    )),
  };
  const shades = GRID_SHADES.map((colour, shade) => squares(shade, `Up to ${(shade + 1) * step} ${meaning}`, colour));
  const traces = [squares(-1, "Not assessed", "#c9a7ff99"), ...shades, hints].filter((trace) => trace.x.length);
  Plotly.newPlot(element, traces, { ...mapLayout(mapData, element), hoverdistance: 60, showlegend: true }, CONFIG);
}

function drawCurve(id, x, y, xTitle, yTitle) {
  const styles = { ranking: ["This ranking", "#b3261e"], area_alone: ["Footprint area alone", "#8a94a0"] };
  const origin = id === "roc" ? [0] : [];
  const traces = Object.entries(styles).map(([key, [name, color]]) => (
    { name, mode: "lines", line: { color }, x: [...origin, ...curves[key][x]], y: [...origin, ...curves[key][y]] }
  ));
  const axis = (text) => ({ title: { text }, range: [0, 1.02], tickformat: ".0%", fixedrange: true });
  const layout = {
    font: PLOT_FONT, height: 340, margin: { l: 60, r: 10, t: 30, b: 46 }, xaxis: axis(xTitle), yaxis: axis(yTitle),
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  };
  Plotly.newPlot(id, traces, layout, CONFIG);
}

drawMap();
drawGrid();
if (curves) {
  drawCurve("roc", "false_alarms", "recall", "Intact buildings listed", "Destroyed buildings found");
  drawCurve("precision", "recall", "precision", "Destroyed buildings found", "Share of the list that is destroyed");
}
