// A map on a canvas, which redraws a million buildings without holding up the next picture.

const KIND_COLOURS = ["#e0161b", "#ff8c1a", "#ffe94a", "#7fd3ec", "#c9a7ff", "#2e8b57", "#7a0019", "#8a94a0"];
const KIND_SIZES = [6, 5, 4, 2, 4, 6, 8, 6];
const KINDS_FROM_BELOW = [3, 4, 2, 1, 0, 7, 5, 6];
const PIXELS_PER_DOT = 100;
const CLICK_REACH = 14;

class BuildingMap {
  places = new Float32Array();
  rowsByKind = [];
  shown = KIND_COLOURS.map(() => true);
  dotsHidden = false;
  marked = null;
  zoom = 1;

  constructor(element, size, onChoose) {
    Object.assign(this, { element, size, centre: [size.width / 2, size.height / 2] });
    this.canvas = element.querySelector("canvas");
    this.ring = element.querySelector("i");
    this.picture = Object.assign(new Image(), { src: "/overview.jpg", onload: () => this.redraw() });
    new ResizeObserver(([{ contentRect }]) => {
      [this.width, this.height] = [contentRect.width, contentRect.height];
      this.redraw();
    }).observe(element);

    let dragged = 0;
    element.onpointerdown = () => { dragged = 0; };
    element.onpointermove = (event) => {
      if (!event.buttons) return;
      dragged += Math.hypot(event.movementX, event.movementY);
      this.centre = this.toMetres(this.width / 2 - event.movementX, this.height / 2 - event.movementY);
      this.redraw();
    };
    element.onclick = (event) => {
      const row = dragged < 4 && !this.dotsHidden ? this.nearest(event.offsetX, event.offsetY) : null;
      if (row !== null) onChoose(row);
    };
    element.onwheel = (event) => {
      event.preventDefault();
      const before = this.toMetres(event.offsetX, event.offsetY);
      this.zoom = Math.max(1, this.zoom * Math.min(event.deltaY < 0 ? 1.4 : 1 / 1.4, 6 / this.scale));
      const after = this.toMetres(event.offsetX, event.offsetY);
      this.centre = this.centre.map((value, axis) => value + before[axis] - after[axis]);
      this.redraw();
    };
  }

  get scale() {
    return this.zoom * Math.min(this.width / this.size.width, this.height / this.size.height);
  }

  toMetres(x, y) {
    return [this.centre[0] + (x - this.width / 2) / this.scale, this.centre[1] - (y - this.height / 2) / this.scale];
  }

  toPixels(east, north) {
    return [this.width / 2 + (east - this.centre[0]) * this.scale, this.height / 2 - (north - this.centre[1]) * this.scale];
  }

  pixelsOf(row) {
    return this.toPixels(this.places[2 * row], this.places[2 * row + 1]);
  }

  setKinds(kinds) {
    this.rowsByKind = KIND_COLOURS.map(() => []);
    for (let row = 0; row < kinds.length; row++) this.rowsByKind[kinds[row]].push(row);
    this.redraw();
  }

  mark(row) {
    this.marked = row;
    const [x, y] = this.pixelsOf(row);
    if (row !== null && this.zoom > 1 && (x < 0 || y < 0 || x > this.width || y > this.height)) {
      this.centre = this.toMetres(x, y);
      this.redraw();
    }
    this.placeRing();
  }

  placeRing() {
    const [x, y] = this.pixelsOf(this.marked);
    this.ring.hidden = this.marked === null || Number.isNaN(x);
    Object.assign(this.ring.style, { left: `${x}px`, top: `${y}px` });
  }

  inView(kind) {
    const [west, north] = this.toMetres(0, 0), [east, south] = this.toMetres(this.width, this.height);
    const { places } = this;
    return (this.shown[kind] && this.rowsByKind[kind] || []).filter((row) => (
      places[2 * row] >= west && places[2 * row] <= east && places[2 * row + 1] >= south && places[2 * row + 1] <= north
    ));
  }

  nearest(x, y) {
    let [best, reach] = [null, CLICK_REACH];
    for (const row of KINDS_FROM_BELOW.flatMap((kind) => this.inView(kind))) {
      const [across, down] = this.pixelsOf(row);
      const gap = Math.hypot(across - x, down - y);
      if (gap <= reach) [best, reach] = [row, gap];
    }
    return best;
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.width) this.draw();
    });
  }

  draw() {
    const { canvas, scale } = this;
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    if (this.picture.naturalWidth) {
      pen.drawImage(this.picture, ...this.toPixels(0, this.size.height), this.size.width * scale, this.size.height * scale);
    }
    const growth = Math.max(0.45, Math.min(2, 1.3 * Math.sqrt(scale)));
    for (const kind of this.dotsHidden ? [] : KINDS_FROM_BELOW) {
      const rows = this.inView(kind), side = KIND_SIZES[kind] * growth, labelled = kind >= 5;
      // Where dots would only cover one another, some are left out until the map is zoomed.
      const step = Math.ceil(rows.length * PIXELS_PER_DOT / (this.width * this.height));
      Object.assign(pen, { fillStyle: KIND_COLOURS[kind], strokeStyle: "#fff" });
      for (let index = 0; index < rows.length; index += step) {
        const [x, y] = this.pixelsOf(rows[index]);
        pen.fillRect(x - side / 2, y - side / 2, side, side);
        if (labelled) pen.strokeRect(x - side / 2, y - side / 2, side, side);
      }
    }
    this.placeRing();
  }
}
