// Every class's mosaic is drawn from one sheet of icons, which keeps the page small.
const { tile, columns, names, classes, labels, orders } = JSON.parse(document.getElementById("mosaics").textContent);
const atlas = document.getElementById("atlas");
const tip = document.getElementById("tip");
const rows = Math.ceil(names.length / columns);

function drawIcon(context, icon, x, y, side) {
  context.drawImage(atlas, (icon % columns) * tile, Math.floor(icon / columns) * tile, tile, tile, x, y, side, side);
}

function drawMosaic(figure, width = 1500) {
  const canvas = figure.querySelector("canvas");
  const fade = figure.querySelector("input").checked;
  const side = Math.min(tile, Math.ceil(width / columns));
  canvas.width = columns * side;
  canvas.height = rows * side;
  // A canvas that is drawn on prints each of its thousands of steps, each with the whole sheet. Pixels print at once.
  const context = Object.assign(document.createElement("canvas"), { width: canvas.width, height: canvas.height })
    .getContext("2d", { willReadFrequently: true });
  orders[figure.dataset.position].forEach((icon, rank) => {
    context.globalAlpha = fade && classes[labels[icon]] !== figure.dataset.label ? 0.08 : 1;
    drawIcon(context, icon, (rank % columns) * side, Math.floor(rank / columns) * side, side);
  });
  canvas.getContext("2d").putImageData(context.getImageData(0, 0, canvas.width, canvas.height), 0, 0);
}

function showTip(figure, event) {
  const box = event.target.getBoundingClientRect();
  const column = Math.floor(((event.clientX - box.left) / box.width) * columns);
  const rank = Math.floor(((event.clientY - box.top) / box.height) * rows) * columns + column;
  const icon = orders[figure.dataset.position][rank];
  tip.hidden = icon === undefined;
  if (tip.hidden) return;
  drawIcon(tip.querySelector("canvas").getContext("2d"), icon, 0, 0, 64);
  tip.querySelector("b").textContent = names[icon];
  tip.querySelector("bdi").textContent = classes[labels[icon]];
  tip.querySelector("small span").textContent = (rank + 1).toLocaleString("en");
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 16, innerWidth - tip.offsetWidth - 16))}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight)}px`;
}

addEventListener("load", () => {
  const waiting = new Set(document.querySelectorAll(".mosaic"));
  const drawOnce = (figure) => waiting.delete(figure) && drawMosaic(figure);
  const nearby = new IntersectionObserver(
    (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => drawOnce(entry.target)),
    { rootMargin: "1200px" },
  );
  for (const figure of waiting) {
    const canvas = figure.querySelector("canvas");
    canvas.style.aspectRatio = columns / rows;
    canvas.addEventListener("pointermove", (event) => showTip(figure, event));
    canvas.addEventListener("pointerdown", (event) => showTip(figure, event));
    // A finger leaves as soon as it is lifted, so its tip stays until the page scrolls.
    canvas.addEventListener("pointerleave", (event) => (tip.hidden ||= event.pointerType !== "touch"));
    figure.querySelector("input").addEventListener("change", () => drawMosaic(figure));
    nearby.observe(figure);
  }
  addEventListener("touchmove", () => (tip.hidden = true));
  // A PDF holds a canvas without loss, so a smaller one keeps the file small.
  const shown = () => document.querySelectorAll(".mosaic:not(details:not([open]) *)");
  addEventListener("beforeprint", () => shown().forEach((figure) => drawMosaic(figure, 900)));
  addEventListener("afterprint", () => shown().forEach((figure) => drawMosaic(figure)));
});
