// The page moves on only when the server has confirmed a label. The next building is fetched beforehand.

const tab = crypto.randomUUID();
const given = JSON.parse(sessionStorage.getItem("given") ?? "[]");
const map = new BuildingMap($("#map"), settings.size, choose);
const OFFLINE = "The server does not answer. Start `toprank damage label` again, and this page carries on.";
let auditing = false, busy = false, offline = false, current = null, upcoming = null;
let zoom = settings.zoomOut, drawnState = "", drawnRefit = null;

async function call(name, body = {}, read = "json") {
  const response = await fetch(`/api/${name}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ edition: settings.edition, tab, auditing, ...body }),
  }).catch(() => { throw new Error(OFFLINE); });
  if (!response.ok) throw new Error(await response.text());
  return response[read]();
}

function complain(message) {
  $("#error").textContent = message;
  $("#error").hidden = !message;
}

// A key pressed while the page is between buildings is dropped: it was not meant for one that nobody has seen.
async function act(work) {
  if (busy) return;
  busy = document.body.ariaBusy = true;
  try {
    await work();
    complain("");
  } catch (error) {
    complain(error.message);
  }
  busy = document.body.ariaBusy = false;
  refresh();
}

async function fetchNext(holding) {
  const chosenBy = auditing ? "audit" : "model";
  const card = await call("next", { holding });
  const pictures = [card?.pictures?.pre, card?.pictures?.post].filter(Boolean);
  await Promise.all(pictures.map((src) => make("img", { src }).decode()));
  return card && { ...card, chosenBy };
}

function show(card) {
  current = card;
  $("#building").hidden = !card;
  $("#empty").hidden = Boolean(card);
  $("#empty").textContent = auditing ? "No building is waiting for an audit answer." : "Nothing is left to offer.";
  $("#undo").disabled = !given.length;
  map.mark(card ? card.row : null);
  upcoming = card && fetchNext([card.row]).catch(() => null);
  if (card) drawCard(card);
  drawZoom(card, zoom);
}

async function answer(word) {
  if (!current) return;
  // The same token on a second try makes it a repeat, should the first have been saved unconfirmed.
  current.tokens ??= {};
  const token = current.tokens[word] ??= crypto.randomUUID();
  const { row, id, chosenBy } = current;
  try {
    await call("answer", { row, answer: word, chosen_by: chosenBy, labeller: $("#labeller").value, token });
  } catch (error) {
    throw new Error(`That label was not saved. ${error.message}`);
  }
  remember(() => given.push({ token, chosenBy }));
  $("#saved").textContent = `Saved ${id}: ${word}`;
  current.tokens = {};
  show(await upcoming ?? await fetchNext([]));
}

async function undo() {
  if (!given.length) return;
  const { token, chosenBy } = given.at(-1);
  const card = await call("undo", { token });
  remember(() => given.pop());
  $("#saved").textContent = `Undone${card ? ` ${card.id}` : ""}`;
  show(card ? { ...card, chosenBy } : current);
}

function remember(change) {
  change();
  sessionStorage.setItem("given", JSON.stringify(given.slice(-1000)));
}

function choose(row, which = { row }) {
  act(async () => show({ ...await call("building", which), chosenBy: "map" }));
}

async function setMode(toAudit) {
  auditing = map.dotsHidden = toAudit;
  $("#auditing").ariaPressed = auditing;
  $("#improving").ariaPressed = !auditing;
  $("#ranking").hidden = $("#browse").hidden = auditing;
  $("#audit").hidden = !auditing;
  map.redraw();
  await upcoming;
  show(null);
  show(await fetchNext([]));
}

function zoomBy(factor) {
  zoom = Math.max(1, Math.min(12, zoom * factor));
  drawZoom(current, zoom);
}

async function refresh() {
  try {
    const state = await call("state");
    if (offline) complain($("#error").textContent.startsWith("That label") ? "That label was not saved. Give it again." : "");
    offline = false;
    if (JSON.stringify(state) !== drawnState) drawState(state, choose);
    drawnState = JSON.stringify(state);
    if (!auditing && state.refit !== drawnRefit) {
      drawnRefit = state.refit;
      map.setKinds(new Uint8Array(await call("kinds", {}, "arrayBuffer")));
    }
  } catch (error) {
    if ($("#error").hidden) complain(error.message);
    [offline, drawnRefit] = [true, null];
  }
}

const KEYS = {
  d: () => act(() => answer("destroyed")),
  n: () => act(() => answer("not destroyed")),
  c: () => act(() => answer("can't tell")),
  u: () => act(undo),
  f: () => $("#views").classList.toggle("flicker"),
  o: () => $("#views").classList.toggle("outlined"),
  m: () => $("main").classList.toggle("large-map"),
  "+": () => zoomBy(1.44),
  "=": () => zoomBy(1.44),
  "-": () => zoomBy(1 / 1.44),
};

document.onkeydown = (event) => {
  const typing = event.target.matches("input:not([type=checkbox])");
  if (typing && event.key === "Enter") event.target.blur();
  if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  KEYS[event.key.toLowerCase()]?.();
};
for (const button of document.querySelectorAll("[data-key]")) {
  button.onclick = () => {
    // A button that kept the focus would be pressed again by the space bar.
    button.blur();
    KEYS[button.dataset.key]();
  };
}
$("#views").onwheel = (event) => {
  event.preventDefault();
  zoomBy(event.deltaY < 0 ? 1.2 : 1 / 1.2);
};
$("#find").onkeydown = ({ key, target }) => { if (key === "Enter") choose(null, { id: target.value }); };
$("#improving").onclick = () => act(() => setMode(false));
$("#auditing").onclick = () => act(() => setMode(true));
$("#start").onclick = () => act(async () => {
  await call("audit", { size: Math.round($("#size").value) });
  await setMode(true);
});

drawFilters(map);
act(async () => {
  map.places = new Float32Array(await call("places", {}, "arrayBuffer"));
  await setMode(Boolean((await call("state")).audit));
});
(async () => {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 700));
    await refresh();
  }
})();
