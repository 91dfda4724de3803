// A recording's timeline as SVG. The x coordinates are in seconds, so widths are proportional to durations.

const LANE_PX = 14;
const CURVES_PX = 150;
const AXIS_PX = 18;
/** Maximum distance from a click to the event that it opens. */
const CLICK_TOLERANCE_PX = 8;
const DEFAULT_CURVE_UNITS = ["2", "4", "12", "25"];
const CURVE_COLORS = ["#e69f00", "#cc79a7", "#3d9fd6", "#8a8a8a"];

function appendSvgElement(parent, name, attributes, text) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", name));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  if (text) element.textContent = text;
  return element;
}

/** Partitions the events into lanes without overlap. */
function assignLanes(visibleEvents) {
  const lanes = [];
  for (const event of visibleEvents.toSorted((a, b) => a.times[0] - b.times[0])) {
    const freeLane = lanes.find(lane => lane.at(-1).times[2] < event.times[0]);
    freeLane ? freeLane.push(event) : lanes.push([event]);
  }
  return lanes;
}

function drawCurves(svg, plot, recording, numbers, top) {
  const curves = numbers.map(number => recording.curves[number]);
  const maxAmplitude = Math.ceil(curves.flat().reduce((maximum, amplitude) => Math.max(maximum, amplitude), 20) / 10) * 10;
  const y = amplitude => (top + 14 + (CURVES_PX - 14) * 0.85 * (1 - amplitude / maxAmplitude)).toFixed(1);
  for (const amplitude of [0, maxAmplitude]) {
    appendSvgElement(plot, "path", { class: "rule", d: `M0 ${y(amplitude)}H${recording.seconds}` });
    appendSvgElement(svg, "text", { x: 3, y: y(amplitude) - 2 }, `${amplitude / 10}%`);
  }
  curves.forEach((curve, index) => {
    const formatPoint = (amplitude, bin) => (amplitude === null ? "" : `${(curve[bin - 1] ?? null) === null ? "M" : "L"}${((bin + 0.5) * recording.step).toFixed(2)} ${y(amplitude)}`);
    appendSvgElement(plot, "path", { class: "curve", style: `--colour: ${CURVE_COLORS[index]}`, d: curve.map(formatPoint).join("") });
  });
}

function drawAxis(svg, seconds, visibleSeconds, height) {
  const step = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600].find(step => visibleSeconds / step <= 10) ?? 7200;
  for (let time = 0; time < seconds - step / 4; time += step) {
    const x = `${(100 * time) / seconds}%`;
    appendSvgElement(svg, "line", { class: "rule", x1: x, x2: x, y1: height - AXIS_PX, y2: height });
    appendSvgElement(svg, "text", { x, dx: 3, y: height - 4 }, formatTime(time, 0));
  }
}

/** Draws the event lanes, and an axis and amplitudes if `curves` lists units. A click calls `onSelect` with the event or null. */
function createTimeline(recording, visibleEvents, onSelect, { curves, zoomSeconds } = {}) {
  const { seconds, gaps } = recording;
  const lanes = assignLanes(visibleEvents);
  const top = LANE_PX * Math.max(lanes.length, 1);
  const height = top + (curves ? CURVES_PX + AXIS_PX : 0);
  const visibleSeconds = Math.min(zoomSeconds || seconds, seconds);
  const svg = appendSvgElement(new DocumentFragment(), "svg", { style: `width: ${(100 * seconds) / visibleSeconds}%; height: ${height}px` });
  const plot = appendSvgElement(svg, "svg", { viewBox: `0 0 ${seconds} ${height}`, preserveAspectRatio: "none" });
  const bottom = curves ? height - AXIS_PX : height;
  appendSvgElement(plot, "path", { class: "gap", d: gaps.map(({ span: [from, to] }) => `M${from} 0H${to}V${bottom}H${from}z`).join("") });
  if (curves) {
    drawCurves(svg, plot, recording, curves, top);
    drawAxis(svg, seconds, visibleSeconds, height);
  }
  lanes.forEach((lane, index) => {
    for (const event of lane) {
      const [x, , end] = event.times;
      const geometry = { x, width: end - x, y: index * LANE_PX + 2, height: LANE_PX - 4 };
      const rectangle = appendSvgElement(plot, "rect", { ...geometry, class: `event ${getReview(event).decision}`, "data-event": event.index });
      appendSvgElement(rectangle, "title", {}, `${formatTime(x)} ${describeCoding(event)}`);
    }
  });
  svg.onclick = clickEvent => {
    const bounds = svg.getBoundingClientRect();
    const time = ((clickEvent.clientX - bounds.left) / bounds.width) * seconds;
    const distance = ({ times }) => Math.max(times[0] - time, time - times[2], 0);
    const candidates = lanes[Math.floor((clickEvent.clientY - bounds.top) / LANE_PX)] ?? visibleEvents;
    const [nearest] = candidates.toSorted((a, b) => distance(a) - distance(b));
    onSelect(nearest && (distance(nearest) / seconds) * bounds.width <= CLICK_TOLERANCE_PX ? nearest : null);
  };
  return svg;
}
