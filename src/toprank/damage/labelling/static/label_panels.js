// Fills in the page. Everything goes in as text, since ids and names come from users.

const $ = (selector) => document.querySelector(selector);

function describeLabel({ grade, source, labeller, file }) {
  const origin = [labeller || file, source === "field" && "in the field"].filter(Boolean).join(", ");
  return origin ? `${grade} (${origin})` : grade;
}

function drawCard(card) {
  const reasons = { model: "suggested by the model", audit: "drawn for the audit", map: "chosen by you" };
  const rank = card.rank ? `rank ${card.rank.toLocaleString("en")}` : card.status !== "scored" && card.status;
  $("#id").textContent = card.id;
  $("#facts").textContent = [card.location, rank, reasons[card.chosenBy]].filter(Boolean).join(" · ");
  $("#answer").textContent = card.labels.length ? `Labelled: ${card.labels.map(describeLabel).join("; ")}` : "";
  for (const date of ["pre", "post"]) {
    const picture = card.pictures?.[date], image = $(`#${date} image`);
    $(`#${date} svg`).style.display = picture ? "" : "none";
    $(`#${date} span`).textContent = picture ? "" : ": no image shows it, or its file cannot be read";
    if (!picture) continue;
    image.setAttribute("href", picture);
    for (const side of ["width", "height"]) image.setAttribute(side, card.pictures.side);
    $(`#${date} path`).setAttribute("d", card.pictures.outline);
  }
}

function drawZoom(card, zoom) {
  const side = card?.pictures?.side ?? 1, seen = side / zoom, edge = (side - seen) / 2;
  for (const date of ["pre", "post"]) $(`#${date} svg`).setAttribute("viewBox", `${edge} ${edge} ${seen} ${seen}`);
}

function drawRanking(ranking, onChoose) {
  $("#turnover").textContent = ranking.entered.length
    ? `${ranking.new} of the top ${ranking.watched} are new since the report. The last refit brought in ${ranking.entered.at(-1)}.`
    : "As in the report. It is refitted after each label.";
  const tallest = Math.max(10, ...ranking.entered);
  $("#entered").replaceChildren(...ranking.entered.map((count) => make("i", { style: `height: ${100 * count / tallest}%` })));
  $("#top").replaceChildren(...ranking.top.map(({ row, id, rank, was }) => make("tr", {},
    make("td", {}, rank),
    make("td", {}, make("button", { onclick: () => onChoose(row) }, id)),
    make("td", { className: "muted" }, !was || was === rank ? "" : `${was > rank ? "▲" : "▼"} from ${was}`),
  )));
}

function drawTeam({ agreement, disputed }, onChoose) {
  const { buildings, same_grade: sameGrade, same_on_destroyed: sameOnDestroyed } = agreement;
  $("#team").hidden = !buildings && !disputed.length;
  $("#agreement").textContent = buildings
    ? `Buildings judged by two people: ${buildings}. They agree on destroyed or not for ${sameOnDestroyed}, and on the grade for ${sameGrade}.`
    : "";
  const links = disputed.map(({ row, id }) => make("button", { onclick: () => onChoose(row) }, id));
  $("#disputed").replaceChildren(...(links.length ? ["To settle:", ...links] : []));
}

function drawEmpty({ audit, count }, auditing) {
  const elsewhere = auditing && audit;
  $("#take-over").hidden = !elsewhere;
  $("#empty p").textContent = elsewhere
    ? `What is left of the audit (${audit.left}) is open in other tabs.`
    : auditing ? `No audit is under way. ${count ? "The count is below." : "Draw one below."}` : "Nothing is left to suggest.";
}

function drawAudit({ audit, count, top, not_audited: notAudited }) {
  $("#start").textContent = notAudited ? `Audit the ${notAudited.toLocaleString("en")} on new ground` : "Draw an audit";
  $("#under-way").hidden = !audit;
  $("#draw").hidden = Boolean(audit);
  if (audit) {
    Object.assign($("progress"), { max: audit.size, value: audit.size - audit.left });
    $("#under-way p").textContent = `${audit.size - audit.left} of ${audit.size} answered. The figures come at the end.`;
  }
  const percent = (value) => `${Math.round(100 * value)}%`;
  const share = (figure) => (figure ? `${percent(figure.value)} (${percent(figure.low)} to ${percent(figure.high)})` : "unknown");
  $("#result").replaceChildren(
    ...(count ?? []).map((sentence) => make("p", {}, make("b", {}, sentence))),
    ...(top ?? []).map((each) => make("p", {},
      `Top ${percent(each.share)} of what was unlabelled: precision ${share(each.precision)}, recall ${share(each.recall)}.`,
    )),
  );
}

function drawState(state, auditing, onChoose) {
  for (const [name, count] of Object.entries(state.counts)) $(`#${name}`).textContent = count.toLocaleString("en");
  $("#refitting").textContent = state.refitting ? "refitting…" : "";
  const notes = [state.problem, ...state.notes].filter(Boolean);
  $("#notes").replaceChildren(...notes.map((note) => make("p", { className: "notice" }, note)));
  if (state.ranking) drawRanking(state.ranking, onChoose);
  drawTeam(state, onChoose);
  drawEmpty(state, auditing);
  drawAudit(state);
}
