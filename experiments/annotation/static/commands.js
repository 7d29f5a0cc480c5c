// The table of commands. It binds the buttons and the keys, and fills the help dialog.

import { clamp } from "./drawing.js";
import { playFrames, seekFrame, setView } from "./frames.js";
import { isTracking, state, summariseTarget, updateState } from "./state.js";
import { sendRequest, showMessage } from "./sync.js";
import { cancelDrag, fitView, zoomView } from "./viewer.js";

const LONG_STEP = 10;
const ZOOM_STEP = 1.5;

/** Applies `action` to the selected range. Without one, it applies to the current frame and advances. */
function editRange(action, advances) {
  const [first, last] = state.range ?? [state.index, state.index];
  sendRequest("range", { target: state.target, first, last, action });
  if (advances && !state.range) seekFrame(last + 1);
  updateState({ range: null });
}

export function deleteTarget(target) {
  sendRequest("range", { target, first: 0, last: state.session.frame_count - 1, action: "clear" });
  const other = [...state.labels.keys()].find((number) => number !== target);
  if (target === state.target && other) updateState({ target: other });
}

function toggleTracking(targets) {
  if (isTracking()) return sendRequest("stop");
  const { index } = state;
  updateState({ isPlaying: false, range: null });
  sendRequest("track", { targets, index }, () => updateState({ isFollowing: state.index === index && !state.isPlaying }));
}

async function revertEdit(name) {
  const snapshot = await sendRequest(name);
  if (!snapshot?.focus) return;
  const [target, index] = snapshot.focus;
  updateState({ target });
  seekFrame(index);
}

function seekReview(isForward) {
  const indices = summariseTarget(state.target).reviewIndices;
  const next = indices.find((index) => index > state.index) ?? indices[0];
  const previous = indices.findLast((index) => index < state.index) ?? indices.at(-1);
  if (indices.length) seekFrame(isForward ? next : previous);
}

function setRangeEnd(side) {
  const range = state.range ?? [state.index, state.index];
  updateState({ range: range.with(side, state.index).sort((a, b) => a - b) });
}

export function showBand(offset) {
  const slider = document.getElementById("band");
  slider.value = clamp(slider.valueAsNumber + (state.view.startsWith("band-") ? offset : 0), 0, slider.max);
  setView(`band-${slider.value}`);
}

function cancelAction() {
  showMessage("");
  if (cancelDrag()) return;
  if (state.range) updateState({ range: null });
  else if (isTracking()) sendRequest("stop");
}

function togglePlayback() {
  if (state.isPlaying) updateState({ isPlaying: false });
  else playFrames(() => Number(document.getElementById("speed").value));
}

function cycleView() {
  const { views } = state.session;
  setView(views[(views.indexOf(state.view) + 1) % views.length]);
}

// For each name: the keys, the description, the function, and whether holding the key repeats it.
const COMMANDS = {
  togglePlayback: [["Space"], "Play or pause", togglePlayback],
  stepBack: [["←"], "Previous frame", () => seekFrame(state.index - 1), true],
  stepForward: [["→"], "Next frame", () => seekFrame(state.index + 1), true],
  skipBack: [["Shift+←"], `${LONG_STEP} frames back`, () => seekFrame(state.index - LONG_STEP), true],
  skipForward: [["Shift+→"], `${LONG_STEP} frames forward`, () => seekFrame(state.index + LONG_STEP), true],
  seekStart: [["Home"], "First frame", () => seekFrame(0)],
  seekEnd: [["End"], "Last frame", () => seekFrame(Infinity)],
  track: [["T"], "Track the selected target from this frame, or stop", () => toggleTracking([state.target])],
  trackAll: [["Shift+T"], "Track all targets from this frame", () => toggleTracking([...state.labels.keys()])],
  nextReview: [["R"], "Next frame to review", () => seekReview(true)],
  previousReview: [["Shift+R"], "Previous frame to review", () => seekReview(false)],
  accept: [["Enter"], "Accept the model's result, and advance", () => editRange("accept", true), true],
  markAbsent: [["A"], "Mark the target absent, and advance", () => editRange("absent", true), true],
  clear: [["Delete", "Backspace"], "Clear the label", () => editRange("clear", false)],
  startRange: [["I"], "Start a range at this frame", () => setRangeEnd(0)],
  endRange: [["O"], "End the range at this frame", () => setRangeEnd(1)],
  addTarget: [["N"], "New target. 1 to 9 select a target", () => updateState({ target: Math.max(0, ...state.labels.keys()) + 1 })],
  undo: [["Ctrl+Z"], "Undo", () => revertEdit("undo")],
  redo: [["Ctrl+Shift+Z", "Ctrl+Y"], "Redo", () => revertEdit("redo")],
  cycleView: [["V"], "Next view", cycleView],
  previousBand: [["↓"], "Previous band", () => showBand(-1), true],
  nextBand: [["↑"], "Next band", () => showBand(1), true],
  zoomIn: [["+", "="], "Zoom in on the target", () => zoomView(ZOOM_STEP), true],
  zoomOut: [["-"], "Zoom out", () => zoomView(1 / ZOOM_STEP), true],
  fitView: [["F"], "Fit the frame to the window", fitView],
  cancel: [["Escape"], "Cancel a drag or a range, or stop tracking", cancelAction],
  showHelp: [["?"], "This help", () => document.getElementById("help").showModal()],
};
const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };

function describeKey(event) {
  const name = KEY_NAMES[event.key] ?? (event.key.length === 1 ? event.key.toUpperCase() : event.key);
  const isSymbol = /^[!-@]$/.test(name); // a keyboard layout may need Shift to type it
  return `${event.ctrlKey || event.metaKey ? "Ctrl+" : ""}${event.shiftKey && !isSymbol ? "Shift+" : ""}${name}`;
}

function handleKey(event) {
  const key = describeKey(event);
  const isActivation = event.target.matches("button") && ["Space", "Enter"].includes(key);
  if (event.altKey || isActivation || event.target.matches("input, select") || document.querySelector("dialog[open]")) return;
  if (state.labels.has(Number(key))) return updateState({ target: Number(key) });
  const [, , run, repeats] = Object.values(COMMANDS).find(([keys]) => keys.includes(key)) ?? [];
  if (!run) return;
  event.preventDefault();
  if (repeats || !event.repeat) run();
}

export function initialiseCommands() {
  document.addEventListener("keydown", handleKey);
  // A control that keeps the focus after a click would receive the keys. With Tab, the focus works as usual.
  document.addEventListener("click", (event) => event.detail && event.target.closest("button, [type=range]")?.blur());
  for (const button of document.querySelectorAll("[data-command]")) {
    const [keys, description, run] = COMMANDS[button.dataset.command];
    button.title = `${description} (${keys[0]})`;
    button.addEventListener("click", () => run());
  }
  for (const [keys, description] of Object.values(COMMANDS)) {
    const term = Object.assign(document.createElement("dt"), { textContent: keys[0] });
    const definition = Object.assign(document.createElement("dd"), { textContent: description });
    document.getElementById("shortcuts").append(term, definition);
  }
}
