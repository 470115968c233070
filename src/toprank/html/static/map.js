// The post image as a Plotly figure, in metres, onto which a page plots its buildings.

const PLOT_FONT = { family: "system-ui, sans-serif", color: "#1b2430" };

// Plotly reads some HTML in hover text, and ids come from users.
function plainText(text) {
  return text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
}

// WebGL is missing on many remote desktops, so it is used only where SVG would crawl.
function scatterType(count) {
  return count > 6000 && document.createElement("canvas").getContext("webgl") ? "scattergl" : "scatter";
}

function mapLayout(frame, element) {
  const axis = { showgrid: false, zeroline: false, tickformat: ",", ticksuffix: " m", automargin: true, tickfont: { size: 11 }, constrain: "domain" };
  // On a phone the axes' labels would take a fifth of the width, and the key wraps onto more lines.
  const narrow = element.clientWidth < 400;
  const [left, key] = narrow ? [4, 110] : [56, 90];
  const fitted = (element.clientWidth - left - 4) * frame.height / frame.width;
  return {
    font: PLOT_FONT,
    height: Math.max(300, Math.min(fitted + key, 820)),
    margin: { l: left, r: 4, t: 36, b: 28 },
    xaxis: { ...axis, range: [0, frame.width] },
    yaxis: { ...axis, range: [0, frame.height], scaleanchor: "x", showticklabels: !narrow },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "reversed", itemsizing: "constant", font: { size: narrow ? 10 : 12 } },
    hovermode: "closest",
    images: [{
      source: frame.image, xref: "x", yref: "y", x: 0, y: frame.height,
      sizex: frame.width, sizey: frame.height, sizing: "stretch", layer: "below",
    }],
  };
}
