// The one map of every damage page, on Leaflet. `settings` comes from `MapData.settings` in Python.
//
// A page gives it the buildings with `setPoints` and `setClasses`, and is told of a click through `onChoose`. A page
// that has a server behind it also gives `tileUrl(role, step, x, y)` and `fetchOutlines(x, y)`.

const CLICK_REACH = 14, PRINTED_WIDTH = 690, PRINTED_HEIGHT = 440;
const HATCHING = `<svg width="0" height="0" aria-hidden="true"><pattern id="map-hatching" width="8" height="8"
  patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><path d="M1 0V8" stroke="#fff" stroke-width="2"/>
  <path d="M3 0V8" stroke="#222" stroke-width="2"/></pattern></svg>`;

class DamageMap {
  constructor(element, settings, { onChoose, tileUrl, fetchOutlines } = {}) {
    Object.assign(this, { element, settings, onChoose });
    this.imagery = new Imagery(settings, tileUrl);
    this.buildings = new Buildings(settings, fetchOutlines);
    const canvas = make("div", { className: "map-canvas" });
    canvas.setAttribute("aria-label", "Map. Arrows pan, plus and minus zoom, and Enter opens the building in the middle.");
    this.stage = make("div", { className: "map-stage" }, canvas);
    this.legend = make("div", { className: "map-legend" });
    element.classList.add("map");
    element.append(this.stage, this.legend);
    this.stage.insertAdjacentHTML("beforeend", HATCHING);

    // On a touch screen one finger scrolls the page and two move the map, unless the map fills the screen.
    this.touch = matchMedia("(pointer: coarse)").matches;
    const crs = L.extend({}, L.CRS.Simple, { distance: (a, b) => L.CRS.Simple.distance(a, b) * settings.metresPerPixel });
    this.leaflet = L.map(canvas, {
      crs, minZoom: MIN_ZOOM, maxZoom: MAX_ZOOM, zoomSnap: 0, wheelPxPerZoomLevel: 40, dragging: !this.touch,
      attributionControl: false, fadeAnimation: false,
    });
    this.showAll();
    this.leaflet.setMinZoom(Math.floor(this.leaflet.getZoom()) - 2);
    this.addLayers();
    this.addControls();

    this.leaflet.on("click", ({ latlng }) => this.chooseAt(latlng));
    canvas.addEventListener("keydown", ({ key, target }) => {
      if (key === "Enter" && target === canvas) this.chooseAt(this.leaflet.getCenter());
    });
    new ResizeObserver(() => {
      const { clientWidth: width, clientHeight: height } = canvas;
      const printZoom = Math.min(PRINTED_WIDTH / width, PRINTED_HEIGHT / height);
      this.stage.style.cssText = `--width: ${width}px; --height: ${height}px; --print-zoom: ${printZoom}`;
      const wasHidden = !this.leaflet.getSize().x;
      this.leaflet.invalidateSize();
      if (wasHidden || this.leaflet.getZoom() === this.wholeZoom) this.showAll();
    }).observe(canvas);
  }

  addLayers() {
    const { leaflet, buildings, settings } = this;
    const imagery = (role, pane) => canvasLayer(
      (canvas, box, _, ready) => this.imagery.paint(canvas, role, box, ready),
      { pane, tileSize: settings.tile, density: devicePixelRatio > 1.2 ? 2 : 1, className: "map-imagery" },
    );
    for (const [pane, zIndex] of Object.entries({ before: 250, buildings: 420, chosen: 430 })) {
      Object.assign(leaflet.createPane(pane).style, { zIndex, pointerEvents: "none" });
    }
    imagery("post", "tilePane").addTo(leaflet);
    if (settings.hasBefore) this.swipe = new Swipe(leaflet, imagery("pre", "before"));
    this.buildingLayer = canvasLayer(async (canvas, box, scale) => {
      const outlined = scale >= MIN_OUTLINE_SCALE, pen = canvas.getContext("2d");
      await (outlined ? buildings.loadOutlines(box) : null);
      pen.scale(2, 2);
      buildings[outlined ? "drawOutlines" : "drawDots"](pen, box, scale);
    }, { pane: "buildings", tileSize: settings.tile, density: 2 }).addTo(leaflet);
    this.chosen = L.layerGroup().addTo(leaflet);
  }

  addControls() {
    const button = (title, text, onclick) => make("button", { type: "button", title, ariaLabel: title, onclick }, text);
    this.expander = button("Fill the screen", "\u2922", () => this.expand(!this.element.classList.contains("expanded")));
    const whole = button("Show the whole area", "\u2302", () => this.showAll());
    const bare = button("Hide the footprints", "\u25a2", () => {
      const hide = this.leaflet.hasLayer(this.buildingLayer);
      bare.setAttribute("aria-pressed", hide);
      this.leaflet[hide ? "removeLayer" : "addLayer"](this.buildingLayer);
    });
    addControl(this.leaflet, "topleft", make("div", { className: "map-buttons upright" }, whole, this.expander, bare));
    this.element.addEventListener("keydown", ({ key }) => key === "Escape" && this.expand(false));
    L.control.scale({ imperial: false }).addTo(this.leaflet);
    if (this.touch) addControl(this.leaflet, "bottomright", make("div", { className: "map-hint" }, "Two fingers move the map"));

    this.classEntries = this.settings.classes.map(({ name, colour }, index) => (
      legendEntry(name, { background: colour }, true, (shown) => {
        this.buildings.hidden[shown ? "delete" : "add"](index);
        this.redraw();
      })
    ));
    this.legend.append(...this.classEntries);
  }

  expand(expanded) {
    this.element.classList.toggle("expanded", expanded);
    this.expander.setAttribute("aria-pressed", expanded);
    this.leaflet.dragging[expanded || !this.touch ? "enable" : "disable"]();
  }

  setPoints(points) {
    this.buildings.setPoints(points);
  }

  setClasses(classes) {
    this.buildings.classes = classes;
    this.classEntries.forEach((entry, index) => { entry.hidden = !classes.includes(index); });
    this.redraw();
  }

  // `GridLayer.redraw` would ask for tiles at a fractional zoom.
  redraw() {
    if (this.leaflet.hasLayer(this.buildingLayer)) this.buildingLayer.remove().addTo(this.leaflet);
  }

  // A Leaflet layer that the legend switches on and off.
  addOverlay(name, layer, swatch, shown = true) {
    const toggle = (wanted) => (wanted ? layer.addTo(this.leaflet) : layer.remove());
    this.legend.append(legendEntry(name, swatch, shown, toggle));
    toggle(shown);
  }

  showAll() {
    this.leaflet.fitBounds(toBounds(this.settings.frame), { animate: false, paddingTopLeft: [this.stage.clientWidth > 600 ? 40 : 0, 0] });
    this.wholeZoom = this.leaflet.getZoom();
  }

  chooseAt({ lat, lng }) {
    const zoom = this.leaflet.getZoom(), outlined = 2 ** Math.round(zoom) >= MIN_OUTLINE_SCALE;
    this.onChoose?.(this.buildings.at([lng, -lat], CLICK_REACH / 2 ** zoom, outlined));
  }

  // Rings a building, or with null none. With `follow`, the map moves to one that is out of view.
  mark(building, { follow = false } = {}) {
    this.chosen.clearLayers();
    const point = this.buildings.pointOf(building);
    if (building === null || !point.every(Number.isFinite)) return;
    if (follow && !this.leaflet.getBounds().contains(toLatLng(point))) this.leaflet.panTo(toLatLng(point), { animate: false });
    const ring = { pane: "chosen", fill: false, interactive: false, radius: 22 };
    for (const [color, weight] of [["#000", 5], ["#0ff", 2.5]]) L.circleMarker(toLatLng(point), { ...ring, color, weight }).addTo(this.chosen);
  }
}
