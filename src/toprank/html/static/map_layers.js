// The map's two tiled layers. Positions are pixels of the imagery, east and south of the map's origin, and a box is
// [left, top, right, bottom]. At zoom 0 one of these pixels is one on the screen.

const BLANK = "#e2e5e9";
const MIN_ZOOM = -16, MAX_ZOOM = 3;
const MIN_OUTLINE_SCALE = 0.5;

const toLatLng = ([x, y]) => L.latLng(-y, x);
const toBounds = (box) => L.latLngBounds(toLatLng(box.slice(0, 2)), toLatLng(box.slice(2)));
const around = ([x, y], reach) => [x - reach, y - reach, x + reach, y + reach];
const grown = (box, margin) => box.map((edge, side) => edge + (side < 2 ? -margin : margin));
const overlaps = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
const shared = (a, b) => a.map((edge, side) => Math[side < 2 ? "max" : "min"](edge, b[side]));
const contains = (a, b) => a[0] <= b[0] && a[1] <= b[1] && a[2] >= b[2] && a[3] >= b[3];
const unpack = (text, Type) => new Type(Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0)).buffer);

function* squaresOf(box, side) {
  for (let y = Math.floor(box[1] / side); y * side < box[3]; y++) {
    for (let x = Math.floor(box[0] / side); x * side < box[2]; x++) yield [x, y];
  }
}

// Both dates, from the patches that the page carries and from the tiles of a server, if there is one.
class Imagery {
  constructor(settings, tileUrl) {
    Object.assign(this, { settings, tileUrl });
  }

  // Coarse to sharp, leaving out what is sharper than can be seen.
  patchesFor(role, box, visibleStep) {
    const here = this.settings.patches.filter((patch) => patch.role === role && overlaps(patch.box, box));
    const enough = here.find((patch) => patch.step <= visibleStep)?.step ?? 0;
    const patches = here.filter((patch) => patch.step >= enough);
    const { frame, tile, maxServedStep } = this.settings;
    if (!this.tileUrl || !overlaps(frame, box)) return patches;
    const wanted = 2 ** Math.max(0, Math.floor(Math.log2(visibleStep))), framed = shared(frame, box);
    const carried = patches.some((patch) => patch.step <= wanted && contains(patch.box, framed));
    // Where there would be nothing at all to show, several tiles stand in for one that is too coarse to be served.
    if (carried || wanted > maxServedStep * (patches.length ? 1 : 4)) return patches;
    const step = Math.min(wanted, maxServedStep), side = step * tile;
    const tiles = [...squaresOf(framed, side)].map(([x, y]) => (
      { step, box: [x, y, x + 1, y + 1].map((edge) => edge * side), uri: this.tileUrl(role, step, x, y) }
    ));
    return [...patches, ...tiles];
  }

  // Resolves to the step of the sharpest patch in the middle of the box, or to null where there is none.
  async paint(canvas, role, box, onPatch) {
    const pen = canvas.getContext("2d"), scale = canvas.width / (box[2] - box[0]);
    const middle = around([(box[0] + box[2]) / 2, (box[1] + box[3]) / 2], 1);
    const patches = this.patchesFor(role, box, 1 / scale);
    Object.assign(pen, { fillStyle: BLANK, imageSmoothingQuality: "medium" });
    pen.fillRect(0, 0, canvas.width, canvas.height);
    for (const patch of patches) {
      patch.image ??= new Promise((loaded) => {
        const image = Object.assign(new Image(), { onload: () => loaded(image), onerror: () => loaded(null) });
        image.src = patch.uri;
      });
    }
    let sharpest = null;
    for (const patch of patches) {
      const image = await patch.image;
      if (!image) continue;
      const [left, top, right, bottom] = patch.box.map((edge, side) => Math.round((edge - box[side % 2]) * scale));
      pen.drawImage(image, left, top, right - left, bottom - top);
      if (overlaps(patch.box, middle)) sharpest = patch.step;
      onPatch?.();
    }
    return sharpest;
  }
}

// Every building, as a dot from afar and an outline from near. Flat arrays keep a million of them quick.
class Buildings {
  static BUCKET = 256;
  points = new Float32Array();
  classes = new Uint8Array();
  hidden = new Set();
  rings = new Map();
  buckets = [];
  blocks = new Map();

  constructor(settings, fetchOutlines) {
    Object.assign(this, { settings, fetchOutlines });
    this.lightestFirst = [...settings.classes.keys()].sort((a, b) => settings.classes[a].weight - settings.classes[b].weight);
  }

  setPoints(points) {
    const buckets = new Map(), side = Buildings.BUCKET;
    for (let building = 0; 2 * building < points.length; building++) {
      const x = Math.floor(points[2 * building] / side), y = Math.floor(points[2 * building + 1] / side);
      if (Number.isNaN(x + y)) continue;
      const key = x * 2 ** 20 + y;
      if (!buckets.has(key)) buckets.set(key, { box: [x, y, x + 1, y + 1].map((edge) => edge * side), members: [] });
      buckets.get(key).members.push(building);
    }
    Object.assign(this, { points, buckets: [...buckets.values()] });
  }

  pointOf(building) {
    return [this.points[2 * building], this.points[2 * building + 1]];
  }

  addOutlines({ buildings, lengths, xy }) {
    let end = 0;
    buildings.forEach((building, ring) => {
      if (building !== buildings[ring - 1]) this.rings.set(building, []);
      this.rings.get(building).push(xy.slice(end, end += 2 * lengths[ring]));
    });
  }

  loadOutlines(box) {
    if (!this.fetchOutlines) return Promise.resolve();
    return Promise.all([...squaresOf(grown(box, Buildings.BUCKET), this.settings.block)].map(([x, y]) => {
      const key = `${x} ${y}`;
      if (!this.blocks.has(key)) {
        this.blocks.set(key, this.fetchOutlines(x, y).then((found) => this.addOutlines(found), () => this.blocks.delete(key)));
      }
      return this.blocks.get(key);
    }));
  }

  // Each ring as a list of points. A building that is a bare point has none.
  ringsOf(building) {
    const [x, y] = this.pointOf(building), units = this.settings.outlineUnits;
    return (this.rings.get(building) ?? []).map((ring) => (
      Array.from({ length: ring.length / 2 }, (_, at) => [x + ring[2 * at] / units, y + ring[2 * at + 1] / units])
    ));
  }

  pathOf(building, [left, top], scale) {
    const path = new Path2D(), rings = this.ringsOf(building), [x, y] = this.pointOf(building);
    if (!rings.length) path.arc((x - left) * scale, (y - top) * scale, Math.max(4, 5 * scale), 0, 2 * Math.PI);
    for (const ring of rings) {
      for (const [at, [x, y]] of ring.entries()) path[at ? "lineTo" : "moveTo"]((x - left) * scale, (y - top) * scale);
      path.closePath();
    }
    return path;
  }

  // Those that are shown near a box: a list for each class, the lightest first.
  near(box) {
    const byClass = this.settings.classes.map(() => []), { classes } = this;
    for (const { box: bucket, members } of this.buckets) {
      if (overlaps(bucket, box)) for (const building of members) byClass[classes[building]]?.push(building);
    }
    return this.lightestFirst.filter((each) => !this.hidden.has(each)).map((each) => [this.settings.classes[each], byClass[each]]);
  }

  // The heaviest whose outline holds the point, or else the nearest within reach.
  at(point, reach, byOutline) {
    const pen = document.createElement("canvas").getContext("2d");
    let [holder, nearest] = [null, null];
    for (const [, members] of this.near(around(point, reach + Buildings.BUCKET))) {
      for (const building of members) {
        const gap = Math.hypot(this.points[2 * building] - point[0], this.points[2 * building + 1] - point[1]);
        if (gap <= reach) [nearest, reach] = [building, gap];
        if (byOutline && pen.isPointInPath(this.pathOf(building, point, 1), 0, 0)) holder = building;
      }
    }
    return byOutline && nearest !== null && reach < 2 ? nearest : holder ?? nearest;
  }

  drawOutlines(pen, box, scale) {
    pen.lineJoin = "round";
    for (const [{ colour, weight, filled }, members] of this.near(grown(box, Buildings.BUCKET))) {
      const path = new Path2D(), width = 0.9 + 0.4 * weight;
      for (const building of members) path.addPath(this.pathOf(building, box, scale));
      // From afar, an outline alone is too faint to catch the eye.
      if (filled || (scale < 1 && weight > 2)) Object.assign(pen, { fillStyle: `${colour}55` }).fill(path);
      if (weight) Object.assign(pen, { strokeStyle: casingOf(colour), lineWidth: width + 1.4 }).stroke(path);
      Object.assign(pen, { strokeStyle: weight ? colour : `${colour}aa`, lineWidth: width }).stroke(path);
    }
  }

  drawDots(pen, box, scale) {
    const { points } = this, side = this.settings.tile, growth = Math.max(0.2, Math.min(1, 2.6 * Math.sqrt(scale)));
    for (const [{ colour, weight }, members] of this.near(grown(box, 8 / scale))) {
      // Dots that would only cover one another are drawn once.
      const size = (2.4 + 1.1 * weight) * growth, across = side / 2 + 8, drawn = new Uint8Array(across * across);
      const cased = weight && size > 2.5;
      for (const building of members) {
        const x = (points[2 * building] - box[0]) * scale, y = (points[2 * building + 1] - box[1]) * scale;
        const cell = ((y + 8) >> 1) * across + ((x + 8) >> 1);
        if (x < -8 || x >= side + 8 || drawn[cell] !== 0) continue;
        drawn[cell] = 1;
        if (cased) Object.assign(pen, { fillStyle: casingOf(colour) }).fillRect(x - size / 2 - 0.7, y - size / 2 - 0.7, size + 1.4, size + 1.4);
        if (cased || pen.fillStyle !== colour) pen.fillStyle = colour;
        pen.fillRect(x - size / 2, y - size / 2, size, size);
      }
    }
  }
}

// A pale edge for a dark colour and a dark edge for a pale one, so that each shows on any ground.
function casingOf(colour) {
  return parseInt(colour.slice(3, 5), 16) < 110 ? "#ffffffdd" : "#000000aa";
}

// `draw(canvas, box, scale, ready)` may call `ready` early, to show a tile that it is still sharpening.
function canvasLayer(draw, { density, ...options }) {
  const Layer = L.GridLayer.extend({
    createTile({ x, y, z }, done) {
      const side = this.options.tileSize, scale = 2 ** z;
      const canvas = Object.assign(document.createElement("canvas"), { width: side * density, height: side * density });
      let shown = false;
      const ready = () => {
        if (!shown) done(null, canvas);
        shown = true;
      };
      draw(canvas, [x, y, x + 1, y + 1].map((edge) => edge * side / scale), scale, ready).then(ready);
      return canvas;
    },
  });
  return new Layer({ minZoom: MIN_ZOOM, maxZoom: MAX_ZOOM, updateWhenZooming: false, ...options });
}
