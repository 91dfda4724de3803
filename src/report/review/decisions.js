// The events, the reviewer's decisions in localStorage, and their export as CSV.

const $ = (selector, root = document) => root.querySelector(selector);
const { units, recordings, events, rows } = JSON.parse($("#data").textContent);
const spriteSheets = document.querySelectorAll("script.film");
events.forEach((event, index) => {
  const previous = events[index - 1];
  Object.assign(event, { index, indexInRecording: previous?.recording === event.recording ? previous.indexInRecording + 1 : 0 });
});

// The key has a fingerprint of the recording's events, so decisions never apply to a different event list.
const getStorageKey = recording => `morf-review-${recording.run}`;

function loadReviews(recording) {
  recording.reviews ??= {};
  try {
    recording.reviews = JSON.parse(localStorage.getItem(getStorageKey(recording))) ?? recording.reviews;
  } catch {
    $("#forgetful").hidden = false;
  }
}

const getReview = event => ({ decision: "undecided", coding: event.coding, label: "", ...recordings[event.recording].reviews[event.indexInRecording] });
const countUndecided = () => events.filter(event => getReview(event).decision === "undecided").length;

function updateReview(event, changes) {
  const recording = recordings[event.recording];
  // Another tab may have changed the stored decisions.
  if ($("#forgetful").hidden) loadReviews(recording);
  recording.reviews[event.indexInRecording] = { ...recording.reviews[event.indexInRecording], ...changes };
  try {
    localStorage.setItem(getStorageKey(recording), JSON.stringify(recording.reviews));
  } catch {
    $("#forgetful").hidden = false;
  }
  dispatchEvent(new Event("review"));
}

/** Returns `text` in FACS notation, or null if it is not a valid coding. */
function normalizeCoding(text) {
  const codes = text.toUpperCase().replace(/AU\s*/g, "").split(/[\s+,;]+/).filter(Boolean);
  return codes.length && codes.every(code => /^[LR]?[1-9]\d?[A-E]?$/.test(code)) ? codes.join("+") : null;
}

const getUnits = event => getReview(event).coding.match(/\d+/g) ?? [];
const formatPercent = fraction => `${(100 * fraction).toFixed(1)}%`;

function formatTime(seconds, decimals = 2) {
  const rounded = Number(seconds.toFixed(decimals));
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0")}`;
}

function describeCoding(event) {
  const describeUnit = number => {
    const unit = units.find(unit => unit.number === Number(number));
    return unit ? unit.name + (unit.trust === "poor" ? " (unreliable)" : "") : `unit ${number}`;
  };
  const names = getUnits(event).map(describeUnit);
  return [getReview(event).coding, names.join(", ")].filter(Boolean).join(": ");
}

function describeEvent(event) {
  const { times, kind, size, score, predicted } = event;
  const { coding, label } = getReview(event);
  return [
    recordings[event.recording].name,
    `${formatTime(times[0])} to ${formatTime(times[2])}, ${kind}`,
    `size ${formatPercent(size)}, score ${score.toFixed(1)}`,
    predicted && `predicted: ${predicted}`,
    coding !== event.coding && `morf's coding: ${event.coding}`,
    label && `label: ${label}`,
  ].filter(Boolean).join("\n");
}

const findNearestFrame = (event, number) =>
  event.film.frames.reduce((best, [frameNumber], index, all) => (Math.abs(frameNumber - number) < Math.abs(all[best][0] - number) ? index : best), 0);

/** Sets the event's sprite sheet as the background of `element`, at the apex frame. */
function showSpriteSheet(element, event) {
  element.style.setProperty("--film", `url(data:image/jpeg;base64,${spriteSheets[event.index].textContent})`);
  element.style.setProperty("--frames", event.film.frames.length);
  element.style.setProperty("--frame", findNearestFrame(event, event.marks[1]));
}

function downloadCsv() {
  const [header, ...eventRows] = rows;
  // A spreadsheet would evaluate a cell that starts like a formula.
  const escapeFormula = text => (/^[=+\-@\t\r']/.test(text) ? `'${text}` : text);
  const reviewed = events.map(event => {
    const { decision, coding, label } = getReview(event);
    const cells = eventRows[event.index].with(header.indexOf("coding"), coding);
    return [...cells, event.coding, escapeFormula(label), decision === "undecided" ? "" : decision];
  });
  const quoteCell = cell => (/[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const lines = [[...header, "morf_coding", "label", "decision"], ...reviewed].map(cells => `${cells.map(quoteCell).join(",")}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "reviewed-events.csv" }).click();
}
