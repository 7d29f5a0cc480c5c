// The timeline: a row of confidence bars for each target, with scrubbing, zooming and range selection.

import { clamp, COLOURS, getTargetColour, getZoomFactor, prepareCanvas } from "./drawing.js";
import { seekFrame } from "./frames.js";
import { addRenderer, listTargets, needsReview, state, updateState } from "./state.js";

const RULER_HEIGHT = 18;
const MAX_ROW_HEIGHT = 40;
const MAX_ROWS_HEIGHT = 132;
const MIN_VISIBLE_FRAME_COUNT = 20;
const MIN_TICK_SPACING = 70;

const canvas = document.getElementById("timeline");
const visible = { start: 0, count: 1 }; // in frames
const barCache = { key: null, rows: [] };
let drag = null;
let renderedIndex = null;

function getRowHeight() {
  return Math.min(MAX_ROW_HEIGHT, MAX_ROWS_HEIGHT / listTargets().length);
}

function toX(index) {
  return ((index - visible.start) / visible.count) * canvas.clientWidth;
}

function toPosition(x) {
  return visible.start + (x / canvas.clientWidth) * visible.count;
}

function scrollTo(start) {
  visible.start = clamp(start, 0, state.session.frame_count - visible.count);
}

/** Returns the bar of a label. Where several frames fall on one pixel, the lowest `rank` is drawn. */
function describeBar(label, target) {
  if (!label.box && label.origin === "model") return { rank: -2, height: 1, colour: COLOURS.lost };
  if (!label.box) return { rank: 2, height: 0.35, colour: COLOURS.absent };
  const confidence = label.confidence ?? 1;
  if (needsReview(label)) return { rank: confidence - 1, height: Math.max(confidence, 0.2), colour: COLOURS.review };
  return { rank: confidence, height: Math.max(confidence, 0.1), colour: getTargetColour(target) };
}

function computeBars(target) {
  const labels = state.labels.get(target) ?? [];
  const bars = new Map(); // by x
  for (let index = Math.floor(visible.start); index < visible.start + visible.count; index++) {
    const label = labels[index];
    if (!label) continue;
    const x = Math.floor(toX(index));
    const bar = { ...describeBar(label, target), x, width: Math.max(Math.floor(toX(index + 1)) - x, 1) };
    const other = bars.get(x);
    const isReviewed = other?.isReviewed || label.origin !== "model";
    bars.set(x, { ...(other?.rank < bar.rank ? other : bar), isReviewed });
  }
  return [...bars.values()];
}

function drawRuler(context) {
  const minStep = Math.max((visible.count * MIN_TICK_SPACING) / canvas.clientWidth, 1);
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = [1, 2, 5, 10].find((factor) => factor * magnitude >= minStep) * magnitude;
  context.fillStyle = COLOURS.muted;
  for (let number = step * Math.ceil((visible.start + 0.5) / step); number <= visible.start + visible.count; number += step) {
    context.fillRect(Math.floor(toX(number - 0.5)), 6, 1, RULER_HEIGHT - 8);
    context.fillText(number, toX(number - 0.5) + 4, 12);
  }
}

function drawRow(context, target, bars, top, height) {
  context.fillStyle = target === state.target ? "#2b313b" : "#20242b";
  context.fillRect(0, top, canvas.clientWidth, height);
  context.globalAlpha = target === state.target ? 0.9 : 0.5;
  for (const bar of bars) {
    context.fillStyle = bar.colour;
    context.fillRect(bar.x, top + height, bar.width - (bar.width > 5), -bar.height * (height - 5));
  }
  context.globalAlpha = 1;
  context.fillStyle = "#fff";
  for (const bar of bars) if (bar.isReviewed) context.fillRect(bar.x, top, Math.max(bar.width, 3), 4);
  context.fillStyle = "#0007";
  context.fillRect(0, Math.round(top + height - state.threshold * (height - 5)), canvas.clientWidth, 1);
}

function renderTimeline() {
  const targets = listTargets();
  const rowHeight = getRowHeight();
  canvas.style.height = `${RULER_HEIGHT + rowHeight * targets.length}px`;
  const { context, width, height } = prepareCanvas(canvas);
  const isOutside = state.index < visible.start || state.index + 1 > visible.start + visible.count;
  if (state.index !== renderedIndex && isOutside && !drag) scrollTo(state.index - visible.count / 2);
  renderedIndex = state.index;
  const key = [state.labelsVersion, state.threshold, visible.start, visible.count, width, targets].join();
  if (barCache.key !== key) Object.assign(barCache, { key, rows: targets.map(computeBars) });
  drawRuler(context);
  targets.forEach((target, row) => drawRow(context, target, barCache.rows[row], RULER_HEIGHT + row * rowHeight, rowHeight - 2));
  if (state.range) {
    const left = toX(state.range[0]);
    context.fillStyle = "#9ecbff55";
    context.fillRect(left, 0, Math.max(toX(state.range[1] + 1) - left, 1), height);
  }
  const x = Math.round(toX(state.index + 0.5));
  context.fillStyle = "#000";
  context.fillRect(x - 2, 0, 4, height);
  context.fillStyle = "#fff";
  context.fillRect(x - 1, 0, 2, height);
  context.fillRect(x - 4, 0, 8, 7);
}

function getPointerIndex(event) {
  return clamp(Math.floor(toPosition(event.offsetX)), 0, state.session.frame_count - 1);
}

function movePointer(event) {
  if (!drag) return;
  const index = getPointerIndex(event);
  if (drag.selectsRange) updateState({ range: [Math.min(drag.index, index), Math.max(drag.index, index)] });
  seekFrame(index);
}

export function initialiseTimeline() {
  visible.count = state.session.frame_count;
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    document.activeElement.blur();
    drag = { index: getPointerIndex(event), selectsRange: event.shiftKey };
    const rowTarget = listTargets()[Math.floor((event.offsetY - RULER_HEIGHT) / getRowHeight())];
    // A new target has no labels yet, and selecting another would discard it.
    updateState({ range: null, target: state.labels.has(state.target) ? (rowTarget ?? state.target) : state.target });
    movePointer(event);
  });
  canvas.addEventListener("pointermove", movePointer);
  canvas.addEventListener("lostpointercapture", () => (drag = null));
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const frameCount = state.session.frame_count;
    const position = toPosition(event.offsetX);
    visible.count = clamp(visible.count / getZoomFactor(event), Math.min(MIN_VISIBLE_FRAME_COUNT, frameCount), frameCount);
    scrollTo(position - ((event.offsetX - event.deltaX) / canvas.clientWidth) * visible.count);
    updateState();
  }, { passive: false });
  addRenderer(renderTimeline);
}
