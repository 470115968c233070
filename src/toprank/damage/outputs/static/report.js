// The report's map: its overlays, the search, and the card of the building that was chosen.

const readJson = (id) => JSON.parse(document.getElementById(id).textContent);
const [settings, overlays, facts] = ["map-settings", "map-overlays", "map-facts"].map(readJson);
const served = "served" in document.documentElement.dataset;
const MAX_RESULTS = 8, OUTLINED_AREAS = 5, PICTURE_PIXELS = 400;
const thousands = (number) => Math.round(number).toLocaleString("en");

async function request(path) {
  const response = await fetch(path);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const cell = ({ values, codes }, building) => (codes ? values[codes[building]] : values[building]) ?? null;

// The buildings that this file carries, or all of them where `toprank damage view` serves it.
const source = served ? {
  edition: document.documentElement.dataset.served,
  fetch: (path) => request(`${source.edition}/${path}`),
  async load() {
    const [points, classes] = await Promise.all(["points", "classes"].map(async (path) => (await this.fetch(path)).arrayBuffer()));
    return [new Float32Array(points), new Uint8Array(classes)];
  },
  columns: async () => (await source.fetch("search")).json(),
  card: async (building) => (await source.fetch(`cards/${building}`)).json(),
  ofRow: (row) => row,
} : {
  ...readJson("map-buildings"),
  async load() {
    map.buildings.addOutlines(this.outlines);
    return [unpack(this.points, Float32Array), unpack(this.classes, Uint8Array)];
  },
  columns: async () => source.table,
  card: async (building) => Object.fromEntries(Object.entries(source.table).map(([name, column]) => [name, cell(column, building)])),
  ofRow: (row) => source.rows.indexOf(row),
};

settings.patches.find((patch) => !patch.uri).uri = document.getElementById("overview").getAttribute("href");
const map = new DamageMap(document.getElementById("map"), settings, {
  onChoose: (building) => showCard(building),
  tileUrl: served && ((...parts) => `${source.edition}/tiles/${parts.join("/")}`),
  fetchOutlines: served && (async (x, y) => (await source.fetch(`outlines/${x}/${y}`)).json()),
});
const card = document.getElementById("card"), search = document.getElementById("search");
map.stage.append(card);
map.element.prepend(search);
const loaded = source.load().then(([points, classes]) => {
  map.setPoints(points);
  map.setClasses(classes);
  map.element.dataset.ready = "";
});

// Overlays

const toPath = (rings) => rings.map((ring) => ring.map(toLatLng));
const outline = (rings, style) => L.polygon(toPath(rings), { interactive: false, fill: false, ...style });
const label = (point, text, className, options = {}) => L.marker(point, {
  icon: L.divIcon({ html: make("span", {}, text), className, iconSize: null }), interactive: false, keyboard: false, ...options,
});

function shadeOf({ value }, { shading }) {
  return value === null ? overlays.grey : shading.find(([most]) => value <= most)[1];
}

function namedArea(layer, area, fillColor) {
  if (!area.paths.length) return L.layerGroup();
  const isCell = layer === "grid", shape = outline(area.paths, { color: "#fff", weight: 2, dashArray: isCell ? null : "7 5" });
  const bounds = clipped(shape.getBounds());
  return L.layerGroup([
    outline(area.paths, { color: "#000", weight: 4, opacity: 0.6, fill: Boolean(fillColor), fillColor, fillOpacity: 0.25, className: "area-tint" }),
    shape,
    label(isCell ? bounds.getNorthWest() : bounds.getCenter(), area.name, isCell ? "area-name" : "district-name", { zIndexOffset: -5000 }),
  ]);
}

// A district may reach far beyond the buildings.
function clipped(bounds) {
  const box = [bounds.getWest(), -bounds.getNorth(), bounds.getEast(), -bounds.getSouth()];
  return overlaps(box, settings.frame) ? toBounds(shared(box, settings.frame)) : bounds;
}

// Names and pins that would cover one another give way to earlier ones, until the map is zoomed in.
function thinNames() {
  for (const selector of [".area-name span, .district-name span", ".pin span"]) {
    const names = [...map.element.querySelectorAll(selector)], shown = [];
    const boxes = names.map((name) => name.getBoundingClientRect()).map(({ left, top, right, bottom }) => grown([left, top, right, bottom], -2));
    names.forEach((name, index) => {
      const free = !shown.some((box) => overlaps(box, boxes[index]));
      if (free) shown.push(boxes[index]);
      name.style.visibility = free ? "" : "hidden";
    });
  }
  map.element.classList.toggle("close", map.leaflet.getZoom() > Math.min(0, map.wholeZoom + 2.5));
}

function addOverlays() {
  const { grid, districts } = overlays.areas, ring = { background: "#888", boxShadow: "inset 0 0 0 2px #fff" };
  if (facts.hasWorstAreas) {
    const worst = grid.areas.filter((area, position) => (position < OUTLINED_AREAS && area.value) || position === facts.firstVisitArea);
    map.addOverlay("Worst areas", L.layerGroup(worst.map((area) => namedArea("grid", area, shadeOf(area, grid)))), ring);
  }
  if (districts) {
    const named = districts.areas.map((area, index) => (index < 100 ? namedArea("districts", area) : outline(area.paths, { color: "#fff", weight: 1 })));
    map.addOverlay("Districts", L.layerGroup(named), { border: "2px dashed #222" });
  }
  const shaded = grid.areas.map((area) => outline(area.paths, { stroke: false, fill: true, fillColor: shadeOf(area, grid), fillOpacity: 0.6 }));
  const ramp = { width: "40px", background: `linear-gradient(to right, ${grid.shading.map(([, shade]) => shade)})` };
  map.addOverlay(`By area: 0 to ${thousands(grid.shading.at(-1)[0])} ${grid.meaning}`, L.layerGroup(shaded), ramp, false);

  const hatched = { color: "#fff", weight: 1.5, dashArray: "3 3", fill: true, fillColor: "url(#map-hatching)", fillOpacity: 0.55 };
  const unseen = overlays.notAssessed.filter((rings) => rings.length).map((rings) => outline(rings, hatched));
  if (unseen.length) map.addOverlay("Ground not assessed", L.layerGroup(unseen), { background: "repeating-linear-gradient(135deg, #222 0 2px, #fff 2px 4px)" });
  if (overlays.newGround.length) map.addOverlay("New ground", outline(overlays.newGround, { color: "#5bffb0", weight: 2.5 }), { border: "3px solid #5bffb0" });
  const contours = overlays.intensity.flatMap(({ name, paths }) => [
    L.polyline(toPath(paths), { color: "#e3a6ff", weight: 2, interactive: false }),
    label(toLatLng(paths[0][paths[0].length >> 1]), name, "district-name"),
  ]);
  if (contours.length) map.addOverlay("Shaking", L.layerGroup(contours), { height: "4px", background: "#e3a6ff" });

  const pins = facts.pins.map(({ row, visit, x, y }, index) => (
    label(toLatLng([x, y]), visit, "pin", { interactive: true, zIndexOffset: 1000 - 20 * index }).on("click", () => showCard(source.ofRow(row)))
  ));
  if (pins.length) map.addOverlay("Visits", L.layerGroup(pins), { borderRadius: "50%", background: "#fff" });
  map.leaflet.on("zoomend", thinNames);
  map.legend.addEventListener("change", thinNames);
  thinNames();
}

// The card

async function paintPicture(figure, building, box) {
  const canvas = make("canvas", { width: PICTURE_PIXELS, height: PICTURE_PIXELS });
  figure.querySelector("canvas").replaceWith(canvas);
  const step = await map.imagery.paint(canvas, figure.dataset.role, box), pen = canvas.getContext("2d");
  const path = map.buildings.pathOf(building, box, PICTURE_PIXELS / (box[2] - box[0]));
  for (const [strokeStyle, lineWidth] of step ? [["#0008", 5], ["#ffe94a", 2.5]] : []) Object.assign(pen, { strokeStyle, lineWidth }).stroke(path);
  if (canvas.isConnected) figure.querySelector("figcaption").textContent = step ? figure.dataset.caption : "No image";
  return step;
}

function describe(found, building) {
  const kind = settings.classes[map.buildings.classes[building]].name, place = `${found.latitude},${found.longitude}`;
  const lines = {
    name: found.name ?? `${facts.unit === "cell" ? "Cell " : ""}${found.id}`,
    standing: [
      found.rank ? `Rank ${thousands(found.rank)} of ${thousands(facts.scored)}` : null, kind,
      found.status === "scored" ? null : found.status, found.grade && `graded ${found.grade}${found.label_source ? ` (${found.label_source})` : ""}`,
      found.visit && `visit ${found.visit}`,
    ],
    address: [found.name && found.id, found.address, found.district, found.intensity && `shaking of intensity ${found.intensity}`],
    code: found.plus_code,
    place: found.plus_code && `${found.latitude.toFixed(5)}, ${found.longitude.toFixed(5)}`,
  };
  for (const [name, text] of Object.entries(lines)) {
    card.querySelector(`[data-line=${name}]`).textContent = [text].flat().filter((part) => part).join(" \u00b7 ");
  }
  card.querySelector("[data-line=place]").href = `geo:${place}?q=${place}`;
  card.querySelector("[data-line=code]").href = facts.mapLink + place;
}

async function showCard(building, { zoom = false } = {}) {
  await loaded;
  card.building = building;
  map.mark(building);
  card.hidden = building === null;
  if (card.hidden) return;
  const point = map.buildings.pointOf(building), placed = point.every(Number.isFinite), note = card.querySelector(".note");
  try {
    const [found] = await Promise.all([source.card(building), placed && map.buildings.loadOutlines(around(point, 1))]);
    if (card.building !== building) return;
    describe(found, building);
  } catch (error) {
    card.hidden = true;
    say(`The server did not answer. ${error.message}`);
    return;
  }
  card.querySelector(".pair").hidden = !placed;
  note.hidden = true;
  if (!placed) return;
  if (zoom) map.leaflet.setView(toLatLng(point), Math.max(1, map.leaflet.getZoom()), { animate: false });
  const wide = map.stage.clientWidth > 1.6 * card.clientWidth;
  const clear = wide ? [card.clientWidth + 70, 60] : [40, card.clientHeight + 40];
  map.leaflet.panInside(toLatLng(point), { paddingTopLeft: [50, 50], paddingBottomRight: clear, animate: false });
  const reach = Math.max(0, ...map.buildings.ringsOf(building).flat().flatMap(([x, y]) => [x - point[0], y - point[1]].map(Math.abs)));
  const box = around(point, Math.max(overlays.minPictureSide / 2, 1.6 * reach));
  const steps = await Promise.all([...card.querySelectorAll("figure")].map((figure) => paintPicture(figure, building, box)));
  if (card.building === building) note.hidden = served || !steps.some((step) => step > 1);
}

card.querySelector("button").onclick = () => showCard(null);
map.element.addEventListener("keydown", ({ key }) => key === "Escape" && showCard(null));

// Search

const results = document.getElementById("results");
const say = (text) => results.replaceChildren(make("li", { className: "muted" }, text));
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("\u0131", "i");
let searchable;

// Whole matches come first, then the others by rank.
async function find(query) {
  const columns = await (searchable ??= source.columns());
  const { length } = map.buildings.classes, wanted = folded(query), matches = new Map();
  const rank = Number(query.replace(/^(rank|#)\s*|[,\s]/gi, ""));
  for (const name of ["rank", "id", "name", "address"].filter((name) => columns[name])) {
    const column = columns[name];
    const { values, codes } = name === "rank" ? column : (column.folded ??= { ...column, values: column.values.map((text) => folded(text ?? "")) });
    for (let building = 0; building < length; building++) {
      const value = values[codes ? codes[building] : building];
      if (value === (name === "rank" ? rank : wanted)) matches.set(building, true);
      else if (name !== "rank" && value?.includes(wanted) && !matches.has(building)) matches.set(building, false);
    }
  }
  const order = ([building, whole]) => (cell(columns.rank, building) ?? length + 1) - (whole ? 2 * length : 0);
  const best = [];
  for (const match of matches) {
    if (best.length < MAX_RESULTS || order(match) < order(best.at(-1))) {
      best.push(match);
      best.sort((a, b) => order(a) - order(b)).splice(MAX_RESULTS);
    }
  }
  return best.map(([building]) => {
    const [rank, ...names] = ["rank", "id", "name", "address"].map((name) => columns[name] && cell(columns[name], building));
    return { building, text: [rank ? `Rank ${thousands(rank)}` : "Not assessed", ...names].filter((part) => part).join(" \u00b7 ") };
  });
}

function goTo(building) {
  results.replaceChildren();
  map.element.scrollIntoView({ block: "nearest" });
  if (building < 0) say(facts.notFound);
  else showCard(building, { zoom: true });
}

async function listMatches() {
  await loaded;
  const query = search.elements.query.value.trim(), found = query ? await find(query) : [];
  if (query !== search.elements.query.value.trim()) return [];
  results.replaceChildren(...found.map(({ building, text }) => make("li", {}, make("button", { type: "button", onclick: () => goTo(building) }, text))));
  if (query && !found.length) say(served ? "Nothing matches." : facts.notFound);
  return found;
}

search.oninput = () => {
  clearTimeout(search.pause);
  search.pause = setTimeout(listMatches, 200);
};
search.onsubmit = async (event) => {
  event.preventDefault();
  clearTimeout(search.pause);
  const [first] = await listMatches();
  if (first) goTo(first.building);
};

// Links from the briefing, the cards and the tables back to the map

let shownArea = L.layerGroup();
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-row], a[data-area]");
  if (!link) return;
  event.preventDefault();
  if (link.dataset.row) return goTo(source.ofRow(Number(link.dataset.row)));
  const { layer, area: position } = link.dataset, area = overlays.areas[layer].areas[position];
  showCard(null);
  map.element.scrollIntoView({ block: "nearest" });
  shownArea.remove();
  shownArea = namedArea(layer, area).addTo(map.leaflet);
  if (area.paths.length) map.leaflet.fitBounds(clipped(L.latLngBounds(toPath(area.paths).flat())), { padding: [40, 40], animate: false });
  thinNames();
});

addOverlays();
