// What surrounds the map: the swipe between the dates, the buttons and the legend.

// Text always goes in as text, since ids and names come from users.
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function addControl(map, position, element) {
  L.DomEvent.disableClickPropagation(element);
  Object.assign(L.control({ position }), { onAdd: () => element }).addTo(map);
}

// The image from before lies over the one from after, and is clipped to the left of a divider.
class Swipe {
  share = 0;

  constructor(map, layer) {
    Object.assign(this, { map, layer });
    const sides = [make("span", {}, "Before"), make("b", {}, "\u25c2\u25b8"), make("span", {}, "After")];
    this.divider = make("div", { className: "map-divider", tabIndex: 0 }, make("div", {}, ...sides));
    for (const [name, value] of [["role", "slider"], ["aria-label", "Swipe between before and after"]]) this.divider.setAttribute(name, value);
    map.getContainer().after(this.divider);
    this.buttons = Object.entries({ Before: 1, Swipe: 0.5, After: 0 }).map(([name, share]) => (
      make("button", { type: "button", onclick: () => this.moveTo(share) }, name)
    ));
    addControl(map, "topright", make("div", { className: "map-buttons" }, ...this.buttons));

    const within = (share) => Math.max(0.02, Math.min(0.98, share));
    this.divider.onpointerdown = (event) => this.divider.setPointerCapture(event.pointerId);
    this.divider.onpointermove = (event) => {
      const { left, width } = map.getContainer().getBoundingClientRect();
      if (this.divider.hasPointerCapture(event.pointerId)) this.moveTo(within((event.clientX - left) / width));
    };
    this.divider.onkeydown = (event) => {
      const move = { ArrowLeft: -0.05, ArrowRight: 0.05 }[event.key];
      if (move) this.moveTo(within(this.share + move));
    };
    map.on("move resize viewreset", () => this.clip());
    this.moveTo(0);
  }

  moveTo(share) {
    this.share = share;
    const mode = share === 1 ? 0 : share ? 1 : 2;
    this.buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === mode));
    this.divider.hidden = mode !== 1;
    this.divider.style.left = `${100 * share}%`;
    this.divider.setAttribute("aria-valuenow", Math.round(100 * share));
    if (share) this.layer.addTo(this.map);
    else this.layer.remove();
    this.clip();
  }

  clip() {
    const size = this.map.getSize(), { x, y } = this.map.containerPointToLayerPoint([0, 0]);
    this.map.getPane("before").style.clip = `rect(${y}px, ${x + size.x * this.share}px, ${y + size.y}px, ${x}px)`;
  }
}

function legendEntry(name, swatch, checked, onToggle) {
  const box = make("input", { type: "checkbox", checked, onchange: () => onToggle(box.checked) });
  const sample = make("i");
  Object.assign(sample.style, swatch);
  return make("label", {}, box, sample, name);
}
