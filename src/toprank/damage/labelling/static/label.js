// The page moves on only when the server has confirmed a label. The next building is fetched beforehand.

const DOUBLE_CLICK_MS = 500, GLANCE_MS = 250, SURPRISE_MS = 800, POLL_MS = 700;
const NAME_KEY = `labeller:${settings.labeller}`, HISTORY_KEY = `history:${location.pathname}:${settings.edition}`;

// A reload picks up what the page left behind. A duplicate of an open tab finds nothing, so it can undo nothing.
const earlier = JSON.parse(sessionStorage.getItem(HISTORY_KEY) ?? "{}");
sessionStorage.removeItem(HISTORY_KEY);
const given = earlier.given ?? [];
// An answer or undo that got no reply. Its token makes it safe to send again, which is done until one comes.
let unconfirmed = null;

const map = new DamageMap($("#map"), settings.map, {
  onChoose(row) {
    if (row === null) return;
    map.expand(false);
    choose(row);
  },
  tileUrl: (...parts) => `map/${settings.edition}/tiles/${parts.join("/")}`,
  fetchOutlines: async (x, y) => (await fetch(`map/${settings.edition}/outlines/${x}/${y}`)).json(),
});
let auditing = false, busy = false, offline = false, asking = false, leaving = false;
let current = null, upcoming = null, fetched = null;
let zoom = settings.zoomOut, drawnState = "", drawnRefit = null, clicksFrom = 0, answersFrom = 0;

const labeller = () => $("#labeller").value.trim() || settings.labeller;
const asSent = ({ row, version, blind }) => ({ row, version, blind });

function showError(message) {
  $("#error").textContent = message;
  $("#error").hidden = !message;
}

// A key pressed while the page is between buildings is dropped: it was not meant for one that nobody has seen.
async function act(work) {
  if (busy) return;
  busy = document.body.ariaBusy = true;
  const slow = setTimeout(() => $("#error").hidden && showError("Waiting for the server…"), SLOW_MS);
  try {
    showError(await (unconfirmed ? sendUnconfirmed() : work()) ?? "");
    offline = false;
  } catch (error) {
    showError(error.message);
    offline = error instanceof NoReply;
  }
  clearTimeout(slow);
  busy = document.body.ariaBusy = false;
}

async function fetchNext(holding) {
  const chosenBy = auditing ? "audit" : "model";
  const card = await call("next", { holding, labeller: labeller() });
  const pictures = [card?.pictures?.pre, card?.pictures?.post].filter(Boolean);
  await Promise.all(pictures.map((src) => make("img", { src }).decode()));
  return card && { ...card, chosenBy };
}

function show(card) {
  [current, fetched] = [card, null];
  clicksFrom = Math.max(clicksFrom, performance.now() + GLANCE_MS);
  $("#building").hidden = !card;
  $("#empty").hidden = Boolean(card);
  $("#undo").disabled = !given.length;
  map.mark(card ? card.row : null, { follow: true });
  upcoming = card && fetchNext([card.row]).then((next) => (fetched = next), () => null);
  if (card) drawCard(card);
  drawZoom(card, zoom);
}

async function moveOn() {
  const next = await upcoming;
  try {
    show(next ?? await fetchNext([]));
  } catch (error) {
    show(null);
    throw error;
  }
}

function answer(grade) {
  if (!current || performance.now() < answersFrom) return;
  const source = $("#field").checked ? "field" : "imagery";
  const body = { card: asSent(current), grade, source, chosen_by: current.chosenBy, labeller: labeller(), token: randomId() };
  unconfirmed = { name: "answer", body, id: current.id };
  return sendUnconfirmed();
}

function undo() {
  if (!given.length) return;
  unconfirmed = { name: "undo", body: given.at(-1) };
  return sendUnconfirmed();
}

async function sendUnconfirmed() {
  const { name, body, id } = unconfirmed, what = name === "answer" ? "That label" : "The undo";
  let reply;
  try {
    if (name === "undo") await upcoming;
    reply = await call(name, body);
  } catch (error) {
    if (error instanceof NoReply) {
      unconfirmed.maybeDone = true;
      throw new Error(`${what} is not confirmed yet, and will be sent again. ${error.message}`);
    }
    const outcome = unconfirmed.maybeDone ? "could not be confirmed" : "was not saved";
    unconfirmed = null;
    throw new Error(`${what} ${outcome}. ${error.message}`);
  }
  unconfirmed = null;
  return name === "answer" ? answered(reply, body, id) : undone(reply, body);
}

async function answered({ saved, stands }, { card, grade, token, chosen_by: chosenBy }, id) {
  if (saved) given.push({ token, chosenBy, blind: card.blind });
  $("#saved").textContent = saved ? `Saved ${id}: ${grade}` : "";
  await moveOn();
  if (!saved) return `That label was not saved: ${id} has been opened or labelled elsewhere. Find it by its id to change it.`;
  if (stands !== grade) return `Your label for ${id} is saved, but a field report outranks it: ${stands}.`;
}

function undone(card, { chosenBy }) {
  given.pop();
  $("#saved").textContent = `Undone${card ? ` ${card.id}` : ""}`;
  show(card ? { ...card, chosenBy } : current);
}

function choose(row, which = { row }) {
  act(async () => {
    await upcoming;
    show({ ...await call("building", which), chosenBy: "map" });
  });
}

async function setMode(toAudit) {
  auditing = toAudit;
  $("#auditing").ariaPressed = auditing;
  $("#improving").ariaPressed = !auditing;
  $("#ranking").hidden = $("#browse").hidden = auditing;
  $("#audit").hidden = !auditing;
  // An audit is answered without the ranking in view.
  map.setClasses(new Uint8Array());
  drawnRefit = null;
  await upcoming;
  upcoming = null;
  await moveOn();
}

function zoomBy(factor) {
  zoom = Math.max(1, Math.min(12, zoom * factor));
  drawZoom(current, zoom);
}

// Follows what other tabs have done: gives up buildings that they took, and asks again if this tab has none.
async function follow(lost, [shown, next]) {
  if (busy || asking || shown !== current) return;
  if (next && lost.includes(next.row)) upcoming = fetched = null;
  if (unconfirmed) return act(sendUnconfirmed);
  if (shown && lost.includes(shown.row)) {
    return act(async () => {
      await moveOn();
      answersFrom = performance.now() + SURPRISE_MS;
      return `${shown.id} has been opened or labelled elsewhere, so this page has moved on.`;
    });
  }
  if (!shown) {
    // Not through act, which would drop the clicks that come meanwhile. Those that fetch a building wait for `upcoming`.
    asking = true;
    const card = await (upcoming = fetchNext([]).catch(() => null));
    asking = false;
    if (busy || current) return;
    show(card);
    if (card) answersFrom = performance.now() + SURPRISE_MS;
  }
}

async function refresh() {
  const cards = [current, fetched];
  try {
    const { lost, ...state } = await call("state", { cards: cards.filter(Boolean).map(asSent) });
    if (offline && !unconfirmed) showError("");
    offline = false;
    const description = JSON.stringify([state, auditing]);
    if (description !== drawnState) drawState(state, auditing, choose);
    drawnState = description;
    await follow(lost, cards);
    if (!auditing && state.refit !== drawnRefit) {
      drawnRefit = state.refit;
      const classes = await call("classes", {}, { read: "arrayBuffer" });
      if (!auditing) map.setClasses(new Uint8Array(classes));
    }
  } catch (error) {
    drawnRefit = null;
    if (unconfirmed) return error instanceof NoReply || act(sendUnconfirmed);
    if (offline || $("#error").hidden) {
      showError(error.message);
      offline = true;
    }
  }
}

async function updateOutputs() {
  // Browsers let a page open a tab only during the click.
  const report = window.open();
  report?.document.body.append("Bringing the outputs up to date…");
  Object.assign($("#update"), { disabled: true, textContent: "Updating…" });
  try {
    await call("update", {}, { patient: true });
    if (report) report.location = $("#report").href;
  } catch (error) {
    report?.close();
    showError(`The outputs were not updated. ${error.message}`);
  }
  Object.assign($("#update"), { disabled: false, textContent: "Update the report" });
}

function rememberName(name) {
  $("#labeller").value = name;
  // The tab's own copy comes first, so that two people can share a browser.
  for (const storage of [sessionStorage, localStorage]) storage.setItem(NAME_KEY, name);
}

function askName() {
  $("#welcome").showModal();
  return new Promise((resolve) => {
    $("#welcome").onclose = () => resolve($("#name").value.trim() || askName());
  });
}

const GRADE_KEYS = { d: "destroyed", g: "damaged", p: "possibly damaged", n: "intact", x: "not a building", c: "can't tell" };
const KEYS = {
  ...Object.fromEntries(Object.entries(GRADE_KEYS).map(([key, grade]) => [key, () => act(() => answer(grade)).then(refresh)])),
  u: () => act(undo).then(refresh),
  f: () => $("#views").classList.toggle("flicker"),
  o: () => $("#views").classList.toggle("outlined"),
  m: () => $("main").classList.toggle("large-map"),
  "+": () => zoomBy(1.44),
  "=": () => zoomBy(1.44),
  "-": () => zoomBy(1 / 1.44),
};

document.onkeydown = (event) => {
  if ($("#welcome").open) return;
  const typing = event.target.matches("input:not([type=checkbox])");
  if (typing && event.key === "Enter") event.target.blur();
  if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const zoomsMap = "+=-".includes(event.key) && event.target.matches(".map-canvas");
  if (!zoomsMap) KEYS[event.key.toLowerCase()]?.();
};
for (const button of document.querySelectorAll("[data-key]")) {
  button.onclick = () => {
    // A button that kept the focus would be pressed again by the space bar.
    button.blur();
    if (button.dataset.key in GRADE_KEYS) {
      if (performance.now() < clicksFrom) return;
      clicksFrom = performance.now() + DOUBLE_CLICK_MS;
    }
    KEYS[button.dataset.key]();
  };
}
$("#views").onwheel = (event) => {
  event.preventDefault();
  zoomBy(event.deltaY < 0 ? 1.2 : 1 / 1.2);
};
$("#find").onkeydown = ({ key, target }) => { if (key === "Enter") choose(null, { id: target.value }); };
$("#labeller").oninput = ({ target }) => rememberName(target.value);
$("#improving").onclick = () => act(() => setMode(false)).then(refresh);
$("#auditing").onclick = () => act(() => setMode(true)).then(refresh);
$("#update").onclick = updateOutputs;
$("#start").onclick = () => act(async () => {
  await call("audit", { size: Math.round($("#size").value) }, { patient: true });
  await setMode(true);
}).then(refresh);
$("#take-over").onclick = () => act(async () => {
  await upcoming;
  await call("take-over");
  await moveOn();
});
window.onpagehide = () => {
  leaving = true;
  sessionStorage.setItem(HISTORY_KEY, JSON.stringify({ tab, given: given.slice(-1000), unconfirmed }));
  call("release", {}, { keepalive: true }).catch(() => {});
};
window.onpageshow = ({ persisted }) => { if (persisted) location.reload(); };

(async () => {
  rememberName(sessionStorage.getItem(NAME_KEY) || localStorage.getItem(NAME_KEY) || settings.labeller || await askName());
  await act(async () => {
    if (earlier.tab) await call("release", { tab: earlier.tab });
    map.setPoints(new Float32Array(await call("positions", {}, { read: "arrayBuffer", patient: true })));
    await setMode(Boolean((await call("state", { cards: [] })).audit));
  });
  unconfirmed = earlier.unconfirmed ?? null;
  while (!leaving) {
    await refresh();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
})();
