// The event list. The URL hash holds the filters and the open event, so that Back and reload restore both.

const filters = $("#filters");
const FILTER_NAMES = ["recording", "kind", "unit", "decision", "sort"];
const SORT_KEYS = {
  score: event => -event.score,
  size: event => -event.size,
  duration: event => event.times[0] - event.times[2],
};
const getUrlState = () => new URLSearchParams(location.hash.slice(1));
/** Not refiltered while the viewer is open, so that a decision doesn't remove the open event. */
let visibleEvents = [];

function buildUrlHash(changes) {
  const next = getUrlState();
  for (const [key, value] of Object.entries(changes)) value === "" ? next.delete(key) : next.set(key, value);
  return `#${next}`;
}

function navigate(changes, historyMethod = "pushState") {
  history[historyMethod](historyMethod === "pushState" ? { openedFromList: "event" in changes } : history.state, "", buildUrlHash(changes));
  render();
}

function bindLink(element, changes) {
  element.href = "#";
  element.onclick = clickEvent => {
    clickEvent.preventDefault();
    navigate(changes);
  };
  return element;
}

function filterEvents() {
  const [recording, kind, unit, decision, sort] = FILTER_NAMES.map(name => filters[name].value);
  const matchesFilters = event =>
    (!recording || event.recording === Number(recording)) &&
    (!kind || event.kind === kind) &&
    (!unit || getUnits(event).includes(unit)) &&
    (!decision || getReview(event).decision === decision);
  const key = SORT_KEYS[sort] ?? (event => event.index);
  return events.filter(matchesFilters).sort((a, b) => key(a) - key(b));
}

// Only cards near the viewport load their sprite sheets.
const viewportObserver = new IntersectionObserver(
  entries => {
    for (const { target, isIntersecting } of entries) {
      const picture = $(".picture", target);
      isIntersecting ? showSpriteSheet(picture, events[target.dataset.event]) : picture.style.removeProperty("--film");
    }
  },
  { rootMargin: "400px" },
);

function createCard(event) {
  const card = $("#card").content.firstElementChild.cloneNode(true);
  const picture = bindLink($(".picture", card), { event: event.index });
  card.dataset.event = event.index;
  picture.ariaLabel = "Open this event";
  picture.style.setProperty("--time", `${Math.min(Math.max(event.times[2] - event.times[0], 1), 4)}s`);
  for (const button of card.querySelectorAll("button")) {
    button.onclick = () => updateReview(event, { decision: getReview(event).decision === button.value ? "undecided" : button.value });
  }
  viewportObserver.observe(card);
  return card;
}

const cards = events.map(createCard);

function renderCards() {
  for (const event of visibleEvents) {
    const [card, { decision }] = [cards[event.index], getReview(event)];
    card.className = decision;
    $("h3", card).textContent = describeCoding(event);
    $("p", card).textContent = describeEvent(event);
    for (const button of card.querySelectorAll("button")) button.ariaPressed = button.value === decision;
  }
  const currentCards = $("#cards").children;
  const isSame = currentCards.length === visibleEvents.length && visibleEvents.every((event, index) => currentCards[index] === cards[event.index]);
  if (!isSame) $("#cards").replaceChildren(...visibleEvents.map(event => cards[event.index]));
}

const getVisibleEvents = recording => visibleEvents.filter(event => recordings[event.recording] === recording);

function renderSummary() {
  const body = $("#summary tbody");
  body.replaceChildren();
  recordings.forEach((recording, index) => {
    const { name, error, verdict, advice, measured, smallest } = recording;
    const row = body.insertRow();
    const appendCell = (content, className = "") => {
      const cellElement = Object.assign(row.insertCell(), { className });
      cellElement.append(content);
      return cellElement;
    };
    if (error) {
      appendCell(name, "name");
      appendCell(`Not searched: ${error}`, "name").colSpan = 5;
      return;
    }
    const recordingEvents = getVisibleEvents(recording);
    appendCell(bindLink(Object.assign(document.createElement("a"), { textContent: name }), { recording: index }), "name");
    appendCell(verdict, "name").title = advice;
    [formatPercent(measured), formatPercent(smallest), recordingEvents.length].forEach(value => appendCell(value));
    appendCell(createTimeline(recording, recordingEvents, event => navigate(event ? { event: event.index } : { recording: index })));
  });
}

function renderRecording(recording) {
  const { name, verdict, advice, measured, smallest, gaps } = recording;
  const curves = filters.unit.value in recording.curves ? [filters.unit.value] : DEFAULT_CURVE_UNITS;
  $("#recording h2").textContent = name;
  $("#quality").textContent = `${formatPercent(measured)} was measured, and the detection threshold is ${formatPercent(smallest)}. Quality: ${verdict}; ${advice}`;
  $("#to-summary").hidden = recordings.length === 1;

  const createLegendEntry = (textContent, color) => Object.assign(document.createElement("span"), { textContent, style: `--colour: ${color}` });
  const createUnitEntry = (number, index) => createLegendEntry(`${number}: ${units.find(unit => unit.number === Number(number)).name}`, CURVE_COLORS[index]);
  const statusColors = { undecided: "blue", accepted: "green", rejected: "red", "not measured": "rule" };
  const key = [...Object.entries(statusColors).map(([text, color]) => createLegendEntry(text, `var(--${color})`)), ...curves.map(createUnitEntry)];
  $("#key").replaceChildren(...key.flatMap(element => [element, " "]));

  const container = $("#timeline");
  const scrollCenter = (container.scrollLeft + container.clientWidth / 2) / container.scrollWidth;
  const onSelect = event => event && navigate({ event: event.index });
  container.replaceChildren(createTimeline(recording, getVisibleEvents(recording), onSelect, { curves, zoomSeconds: Number($("#zoom").value) }));
  container.scrollLeft = scrollCenter * container.scrollWidth - container.clientWidth / 2;

  $("#gaps").hidden = !gaps.length;
  $("#gaps summary").textContent = `What could not be measured: ${formatPercent(1 - measured)}`;
  const describeGap = ({ span, frames, cause }) => `${formatTime(span[0])} to ${formatTime(span[1])} (frames ${frames.join(" to ")}): ${cause}`;
  $("#gaps ul").replaceChildren(...gaps.map(gap => Object.assign(document.createElement("li"), { textContent: describeGap(gap) })));
}

function renderList() {
  for (const name of FILTER_NAMES) {
    filters[name].value = getUrlState().get(name) ?? "";
    if (filters[name].selectedIndex < 0) filters[name].value = "";
  }
  visibleEvents = filterEvents();
  const selected = recordings[recordings.length === 1 ? 0 : filters.recording.value];
  const recording = selected?.error ? undefined : selected;
  $("#summary").hidden = Boolean(recording);
  $("#recording").hidden = !recording;
  recording ? renderRecording(recording) : renderSummary();
  renderCards();
  $("#count").value = `${visibleEvents.length} of ${events.length} shown, ${countUndecided()} undecided`;
  $("#start").disabled = !visibleEvents.some(event => getReview(event).decision === "undecided");
}

function render() {
  const [previous, event] = [player.event, events[getUrlState().get("event")] ?? null];
  if (!(previous && event)) renderList();
  showEvent(event);
  if (event) $("#progress").textContent = `Event ${visibleEvents.indexOf(event) + 1} of ${visibleEvents.length} shown; ${countUndecided()} undecided in all`;
  if (previous && !event) $(".picture", cards[previous.index]).focus({ preventScroll: true });
}

function closeViewer() {
  history.state?.openedFromList ? history.back() : navigate({ event: "" }, "replaceState");
}

function moveSelection(steps) {
  const next = visibleEvents[visibleEvents.indexOf(player.event) + steps];
  if (next) navigate({ event: next.index }, "replaceState");
  else if (steps > 0) closeViewer();
}

recordings.forEach(({ name, error }, index) => error || filters.recording.add(new Option(name, index)));
units.forEach(({ number, name }) => filters.unit.add(new Option(`${number}: ${name}`, number)));
for (const list of document.querySelectorAll("[data-trust]")) {
  list.textContent = units.filter(unit => unit.trust === list.dataset.trust).map(unit => `${unit.number} (${unit.name})`).join(", ");
}
filters.onchange = ({ target }) => navigate({ [target.name]: target.value });
bindLink($("#to-summary"), { recording: "" });
$("#zoom").onchange = render;
$("#save").onclick = downloadCsv;
$("#start").onclick = () => navigate({ event: visibleEvents.find(event => getReview(event).decision === "undecided").index });
$("#loop").checked = !prefersReducedMotion;
$("#loop").onchange = () => $("#cards").classList.toggle("playing", $("#loop").checked);
$("#loop").onchange();
bindViewerControls({ moveSelection, closeViewer });
addEventListener("popstate", render);
addEventListener("review", render);
addEventListener("storage", () => {
  recordings.forEach(loadReviews);
  render();
});
recordings.forEach(loadReviews);
render();
