// The frame with its boxes: zooming, panning, and drawing, moving and resizing a box.

import { clamp, COLOURS, getTargetColour, getZoomFactor, prepareCanvas } from "./drawing.js";
import { seekFrame } from "./frames.js";
import { inspectPixel } from "./spectrum.js";
import { addRenderer, getLabel, listTargets, needsReview, state, updateState } from "./state.js";
import { sendRequest, showMessage } from "./sync.js";

const HANDLE_RADIUS = 6; // in CSS pixels, like the next one
const MIN_DRAG_DISTANCE = 4;
const MAX_SCALE = 64;
const CURSORS = { "-1,-1": "nwse", "1,1": "nwse", "1,-1": "nesw", "-1,1": "nesw", "0,-1": "ns", "0,1": "ns", "-1,0": "ew", "1,0": "ew" };

const canvas = document.getElementById("viewer");
let zoomedTransform = null; // null fits the frame to the canvas
let drag = null;
let draft = null; // { target, index, box } until the server confirms it
let pointer = null; // in CSS pixels

function getFittedScale() {
  return Math.min(canvas.clientWidth / state.session.width, canvas.clientHeight / state.session.height);
}

/** Returns the map from frame pixels to CSS pixels, which is `offset + scale * point`. */
export function getTransform() {
  const scale = getFittedScale();
  const offset = [canvas.clientWidth - scale * state.session.width, canvas.clientHeight - scale * state.session.height];
  return zoomedTransform ?? { scale, offset: offset.map((margin) => margin / 2) };
}

function toFramePoint(point) {
  const { scale, offset } = getTransform();
  return point.map((value, axis) => (value - offset[axis]) / scale);
}

function toCanvasBox([x, y, width, height]) {
  const { scale, offset } = getTransform();
  return [offset[0] + scale * x, offset[1] + scale * y, scale * width, scale * height];
}

export function fitView() {
  zoomedTransform = null;
  updateState();
}

/** Zooms about `point`: by default the selected box, or else the centre of the canvas. */
export function zoomView(factor, point) {
  const box = getLabel(state.target, state.index)?.box;
  const [x, y, width, height] = box ? toCanvasBox(box) : [0, 0, canvas.clientWidth, canvas.clientHeight];
  point ??= [x + width / 2, y + height / 2];
  const scale = Math.min(getTransform().scale * factor, MAX_SCALE);
  if (scale <= getFittedScale()) return fitView();
  zoomedTransform = { scale, offset: toFramePoint(point).map((value, axis) => point[axis] - scale * value) };
  updateState();
}

function getDisplayedBox(target) {
  const index = state.displayed?.index;
  return draft?.target === target && draft.index === index ? draft.box : getLabel(target, index)?.box;
}

/** Returns for each axis -1 or 1 on an edge of `box` and 0 between them, or null if `point` is outside. */
function findHandle(box, point) {
  if (!box) return null;
  const canvasBox = toCanvasBox(box);
  const sides = point.map((value, axis) => {
    const position = value - canvasBox[axis];
    const size = canvasBox[axis + 2];
    const innerRadius = Math.min(HANDLE_RADIUS, size / 4); // a small box remains movable
    if (position < -HANDLE_RADIUS || position > size + HANDLE_RADIUS) return null;
    return position < innerRadius ? -1 : position > size - innerRadius ? 1 : 0;
  });
  return sides.includes(null) ? null : sides;
}

function computeDraggedBox(point) {
  const end = toFramePoint(point);
  const extents = [state.session.width, state.session.height].map((limit, axis) => {
    const shift = end[axis] - drag.framePoint[axis];
    let edges = [drag.framePoint[axis], end[axis]];
    if (drag.handle) {
      const isMove = !drag.handle.some(Boolean);
      const moves = [-1, 1].map((side) => isMove || drag.handle[axis] === side);
      edges = [drag.box[axis], drag.box[axis] + drag.box[axis + 2]].map((edge, side) => edge + shift * moves[side]);
    }
    const [low, high] = edges.map((edge) => clamp(edge, 0, limit)).sort((a, b) => a - b);
    return [low, high - low];
  });
  return [extents[0][0], extents[1][0], extents[0][1], extents[1][1]];
}

function startDrag(event) {
  if (!state.displayed) return;
  const point = [event.offsetX, event.offsetY];
  canvas.setPointerCapture(event.pointerId);
  document.activeElement.blur();
  if (event.button !== 0) {
    drag = { point, transform: getTransform() };
  } else if (state.displayed.bitmap) {
    seekFrame(state.displayed.index);
    const box = getDisplayedBox(state.target);
    const handle = event.shiftKey ? null : findHandle(box, point);
    drag = { point, framePoint: toFramePoint(point), box, handle, target: state.target, index: state.displayed.index };
  }
}

function movePointer(event) {
  pointer = [event.offsetX, event.offsetY];
  if (!state.displayed) return;
  if (drag?.transform) {
    const { scale, offset } = drag.transform;
    zoomedTransform = { scale, offset: offset.map((value, axis) => value + pointer[axis] - drag.point[axis]) };
  } else if (drag) {
    drag.hasMoved ||= Math.hypot(pointer[0] - drag.point[0], pointer[1] - drag.point[1]) >= MIN_DRAG_DISTANCE;
    if (drag.hasMoved) draft = { target: drag.target, index: drag.index, box: computeDraggedBox(pointer) };
  } else {
    const handle = event.shiftKey ? null : findHandle(getDisplayedBox(state.target), pointer);
    canvas.style.cursor = !handle ? "crosshair" : handle.some(Boolean) ? `${CURSORS[handle]}-resize` : "move";
    inspectPixel(toFramePoint(pointer));
  }
  updateState();
}

async function endDrag(event) {
  const ended = drag;
  drag = null;
  if (!ended || ended.transform) return;
  const { target, index } = ended;
  if (ended.hasMoved) {
    const sent = draft;
    await sendRequest("box", { target, index, box: sent.box });
    if (draft === sent) draft = null;
    return updateState();
  }
  if (ended.handle) return;
  const canSelect = !event.shiftKey && state.labels.has(target);
  const other = canSelect && listTargets().find((number) => findHandle(getDisplayedBox(number), ended.point));
  if (other) return updateState({ target: other });
  const [x, y] = ended.framePoint;
  if (x < 0 || y < 0 || x > state.session.width || y > state.session.height) return;
  if (state.server.model.predicts_masks === false) {
    return showMessage(`${state.server.model.name} does not segment, so a click cannot select an object: drag a box.`);
  }
  updateState({ pendingPoint: [x, y] });
  await sendRequest("point", { target, index, point: [x, y] });
  updateState({ pendingPoint: null });
}

/** Discards the box that is being dragged. Returns whether there was one. */
export function cancelDrag() {
  if (!drag) return false;
  drag = null;
  draft = null;
  updateState();
  return true;
}

function drawBox(context, target) {
  const box = getDisplayedBox(target);
  if (!box) return;
  const label = box === draft?.box ? { origin: "person" } : getLabel(target, state.displayed.index);
  const [x, y, width, height] = toCanvasBox(box);
  const colour = getTargetColour(target);
  const isSelected = target === state.target;
  context.lineWidth = isSelected ? 4.5 : 3.5;
  context.strokeStyle = "#0008";
  context.strokeRect(x, y, width, height);
  context.lineWidth -= 2;
  context.strokeStyle = colour;
  context.setLineDash(label.origin === "model" ? [7, 4] : []);
  context.strokeRect(x, y, width, height);
  context.setLineDash([]);
  const text = label.origin === "model" ? `${target} · ${label.confidence?.toFixed(2)}` : `${target}`;
  const top = y > 22 ? y - 20 : y + height + 4;
  context.fillStyle = needsReview(label) ? COLOURS.review : colour;
  context.fillRect(x - 1, top, context.measureText(text).width + 10, 16);
  context.fillStyle = "#000";
  context.fillText(text, x + 4, top + 12);
  if (!isSelected || Math.min(width, height) < 3 * HANDLE_RADIUS) return;
  context.fillStyle = "#fff";
  for (const cornerX of [x, x + width]) for (const cornerY of [y, y + height]) context.fillRect(cornerX - 3, cornerY - 3, 6, 6);
}

function renderViewer() {
  const { context, width, height } = prepareCanvas(canvas);
  if (!state.displayed) return;
  const { bitmap, error, index, view } = state.displayed;
  Object.assign(canvas.dataset, { index, view });
  if (error) {
    context.fillStyle = COLOURS.muted;
    return context.fillText(error, 20, height / 2, width - 40);
  }
  const frameBox = toCanvasBox([0, 0, state.session.width, state.session.height]);
  context.imageSmoothingEnabled = !zoomedTransform || zoomedTransform.scale < 4;
  context.drawImage(bitmap, ...frameBox);
  // Safari has no canvas filter. Drawing the frame again with additive blending applies a gain in every browser.
  context.save();
  context.globalCompositeOperation = "lighter";
  for (let remainder = state.gain - 1; remainder > 0; remainder--) {
    context.globalAlpha = Math.min(remainder, 1);
    context.drawImage(bitmap, ...frameBox);
  }
  context.restore();
  if (pointer && !drag?.handle && canvas.style.cursor === "crosshair") {
    context.fillStyle = "#fff4";
    context.fillRect(pointer[0], 0, 1, height);
    context.fillRect(0, pointer[1], width, 1);
  }
  for (const target of listTargets()) if (target !== state.target) drawBox(context, target);
  drawBox(context, state.target);
  if (state.pendingPoint) {
    const [x, y] = toCanvasBox([...state.pendingPoint, 0, 0]);
    context.fillStyle = getTargetColour(state.target);
    context.beginPath();
    context.arc(x, y, 5, 0, 2 * Math.PI);
    context.fill();
  }
}

export function initialiseViewer() {
  canvas.addEventListener("pointerdown", startDrag);
  canvas.addEventListener("pointermove", movePointer);
  canvas.addEventListener("pointerup", endDrag);
  canvas.addEventListener("pointercancel", cancelDrag);
  canvas.addEventListener("pointerleave", () => {
    pointer = null;
    updateState();
  });
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoomView(getZoomFactor(event), [event.offsetX, event.offsetY]);
  }, { passive: false });
  new ResizeObserver(() => updateState()).observe(canvas);
  addRenderer(renderViewer);
}
