// The dialog that plays one event and edits its review.

const viewer = $("#viewer");
const prefersReducedMotion = matchMedia("(prefers-reduced-motion: reduce)").matches;
const KEY_FRAME_NAMES = ["onset", "apex", "offset"];
/** Delay between the last frame and the next repetition. */
const LOOP_PAUSE_MS = 400;
const player = { event: null, frame: 0, isPlaying: !prefersReducedMotion, timer: 0 };

function showFrame(frame) {
  const { film, marks } = player.event;
  player.frame = Math.max(0, Math.min(frame, film.frames.length - 1));
  const [number, time] = film.frames[player.frame];
  const mark = KEY_FRAME_NAMES.filter((_, index) => marks[index] === number).join(" and ");
  $("#screen .picture").style.setProperty("--frame", player.frame);
  $("#slider").value = player.frame;
  $("#frame").value = `Frame ${number} at ${formatTime(time)}${mark && `, the ${mark}`}`;
}

function setPlaying(isPlaying) {
  clearTimeout(player.timer);
  player.isPlaying = isPlaying;
  $("[data-do=play]").innerHTML = `${isPlaying ? "Pause" : "Play"} <kbd>Space</kbd>`;
  if (!isPlaying || !viewer.open) return;
  const { frames } = player.event.film;
  const next = (player.frame + 1) % frames.length;
  const delayMs = next ? 1000 * (frames[next][1] - frames[next - 1][1]) * $("#speed").value : LOOP_PAUSE_MS;
  player.timer = setTimeout(() => {
    showFrame(next);
    setPlaying(true);
  }, delayMs);
}

function seekFrame(frame) {
  setPlaying(false);
  showFrame(frame);
}

function showReview() {
  const { event } = player;
  const { decision, coding, label } = getReview(event);
  $("#title").textContent = describeCoding(event);
  $("#facts").textContent = describeEvent(event);
  $("#coding").value = coding;
  $("#label").value = label;
  $("#fault").textContent = "";
  for (const choice of ["accepted", "rejected", "undecided"]) $(`[data-do=${choice}]`).ariaPressed = choice === decision;
}

function showEvent(event) {
  if (event === player.event) return event && showReview();
  player.event = event;
  if (!event) {
    clearTimeout(player.timer);
    return viewer.close();
  }
  const { film, marks, kind } = event;
  showSpriteSheet($("#screen .picture"), event);
  $("#screen svg").setAttribute("viewBox", `0 0 ${film.width} ${film.height}`);
  $("#screen path").setAttribute("d", film.arrows);
  $("#slider").max = film.frames.length - 1;
  $("#speed").value = kind === "macro" ? 1 : 4;
  const createKeyFrameButton = (number, index) => {
    const frame = findNearestFrame(event, number);
    const button = Object.assign(document.createElement("button"), { textContent: `${KEY_FRAME_NAMES[index]} ${number}`, onclick: () => seekFrame(frame) });
    button.style.setProperty("--at", `${(100 * frame) / Math.max(1, film.frames.length - 1)}%`);
    return button;
  };
  $("#marks").replaceChildren(...marks.map(createKeyFrameButton));
  showReview();
  if (!viewer.open) viewer.showModal();
  $("#title").focus({ preventScroll: true });
  showFrame(player.isPlaying ? 0 : findNearestFrame(event, marks[1]));
  setPlaying(player.isPlaying);
}

/** Stores the coding and label inputs. Returns false if the coding is invalid. */
function commitInputs() {
  const [coding, label] = [normalizeCoding($("#coding").value), $("#label").value.trim()];
  if (!coding) {
    $("#fault").textContent = "Invalid coding: expected action unit numbers, such as 1+2 or L12.";
    return false;
  }
  const stored = getReview(player.event);
  if (coding !== stored.coding || label !== stored.label) updateReview(player.event, { coding, label });
  return true;
}

/** `moveSelection(steps)` and `closeViewer()` are callbacks into the event list. */
function bindViewerControls({ moveSelection, closeViewer }) {
  const setDecision = decision => {
    if (decision === "accepted" && !commitInputs()) return;
    updateReview(player.event, { decision });
    if (decision !== "undecided") moveSelection(1);
  };
  const toggleClass = name => ($(`[data-do=${name === "enlarged" ? "enlarge" : name}]`).ariaPressed = viewer.classList.toggle(name));
  const actions = {
    play: () => setPlaying(!player.isPlaying),
    back: () => seekFrame(player.frame - 1),
    forward: () => seekFrame(player.frame + 1),
    arrows: () => toggleClass("arrows"),
    enlarge: () => toggleClass("enlarged"),
    accepted: () => setDecision("accepted"),
    rejected: () => setDecision("rejected"),
    undecided: () => setDecision("undecided"),
    coding: () => $("#coding").select(),
    label: () => $("#label").select(),
    previous: () => moveSelection(-1),
    next: () => moveSelection(1),
    close: closeViewer,
  };
  const keyBindings = {
    " ": "play", arrowleft: "back", arrowright: "forward", arrowup: "previous", arrowdown: "next",
    m: "arrows", e: "enlarge", a: "accepted", r: "rejected", u: "undecided", c: "coding", l: "label",
  };
  viewer.onclick = clickEvent => actions[clickEvent.target.closest("[data-do]")?.dataset.do]?.();
  viewer.oncancel = cancelEvent => {
    cancelEvent.preventDefault();
    closeViewer();
  };
  viewer.onkeydown = keyEvent => {
    if (keyEvent.target.matches("#coding, #label")) {
      if (keyEvent.key === "Escape") showReview();
      if (keyEvent.key === "Escape" || (keyEvent.key === "Enter" && commitInputs())) {
        keyEvent.preventDefault();
        $("#title").focus();
      }
      return;
    }
    const action = actions[keyBindings[keyEvent.key.toLowerCase()]];
    const isRepeatedDecision = keyEvent.repeat && /^[ar]$/i.test(keyEvent.key);
    if (!action || keyEvent.ctrlKey || keyEvent.metaKey || keyEvent.altKey || isRepeatedDecision) return;
    keyEvent.preventDefault();
    action();
  };
  $("#coding").onchange = $("#label").onchange = () => player.event && commitInputs();
  $("#screen").onclick = actions.enlarge;
  $("#slider").oninput = () => seekFrame(Number($("#slider").value));
}
