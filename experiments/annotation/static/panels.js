// The header, the side panel and the toolbar. User text is only ever assigned to `textContent`.

import { deleteTarget, showBand } from "./commands.js";
import { getTargetColour } from "./drawing.js";
import { seekFrame, setView } from "./frames.js";
import { addRenderer, getLabel, isTracking, listTargets, needsReview, state, summariseTarget, updateState } from "./state.js";
import { getTransform } from "./viewer.js";

const ORIGIN_DESCRIPTIONS = { person: "Set by a person", accepted: "Set by the model, accepted", model: "Set by the model" };

const getElement = (id) => document.getElementById(id);
let renderedTargets = null;

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function setText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}

function createTargetItem(target) {
  const swatch = createElement("span", { className: "swatch" });
  swatch.style.background = getTargetColour(target);
  const count = createElement("span", { className: "muted", id: `count-${target}` });
  const select = createElement("button", { className: "select", onclick: () => updateState({ target }) }, swatch, `Target ${target}`, count);
  const title = `Delete target ${target}`;
  const remove = createElement("button", { className: "delete", title, ariaLabel: title, onclick: () => deleteTarget(target) }, "×");
  return createElement("li", { id: `target-${target}` }, select, remove);
}

function renderTargets() {
  const targets = listTargets();
  if (renderedTargets !== targets.join()) getElement("targets").replaceChildren(...targets.map(createTargetItem));
  renderedTargets = targets.join();
  for (const target of targets) {
    getElement(`target-${target}`).classList.toggle("selected", target === state.target);
    setText(`count-${target}`, `${summariseTarget(target).labelCount} / ${state.session.frame_count}`);
  }
}

function describeLabel(label) {
  if (!label) return "Unlabelled";
  if (!label.box) return label.origin === "model" ? "The model lost the target\nUnlabelled until you accept or correct it" : `Absent\n${ORIGIN_DESCRIPTIONS[label.origin]}`;
  const confidence = label.confidence === null ? "" : `, confidence ${label.confidence.toFixed(2)}`;
  return `${label.box.map((value, axis) => `${"xywh"[axis]} ${value.toFixed(1)}`).join(", ")}\n${ORIGIN_DESCRIPTIONS[label.origin]}${confidence}`;
}

function getHint(label) {
  const { boxCount } = summariseTarget(state.target);
  if (state.pendingPoint) return "Segmenting the object… The first click also compiles the model";
  if (state.range) return "Enter accepts the range, A marks it absent, and Delete clears it";
  if (isTracking() || state.isPlaying) return "";
  if (!boxCount) return `Drag a box around target ${state.target}${state.server.model.predicts_masks === false ? "" : ", or click it"}`;
  if (needsReview(label)) return "Review: correct the box, press Enter to accept, or A if the target is absent";
  return label?.box && label.origin !== "model" && state.index < state.session.frame_count - 1 ? "Press T to track from this frame" : "";
}

function renderSelection() {
  const label = getLabel(state.target, state.index);
  const { range } = state;
  setText("selection-title", range ? `Frames ${range[0] + 1} to ${range[1] + 1}` : `Frame ${state.index + 1}`);
  setText("label-details", range ? `${range[1] - range[0] + 1} frames of target ${state.target}` : describeLabel(label));
  setText("hint", getHint(label));
  getElement("accept").disabled = !range && label?.origin !== "model";
  getElement("clear").disabled = !range && !label;
}

function describeRun(run) {
  if (!run.is_active) return `${run.done_count} frames tracked`;
  if (run.is_stopping) return "Stopping…";
  if (!run.frames_per_second) return state.server.model.is_ready ? "Starting…" : "Waiting for the model to compile…";
  const seconds = Math.round((run.total_count - run.done_count) / run.frames_per_second);
  const remaining = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  return `${run.done_count} / ${run.total_count}, ${run.frames_per_second.toFixed(1)} frames/s, ${remaining} left`;
}

function renderToolbar() {
  const { run } = state.server;
  const { boxCount, reviewIndices } = summariseTarget(state.target);
  setText("play", state.isPlaying ? "Pause" : "Play");
  if (document.activeElement !== getElement("frame")) getElement("frame").value = state.index + 1;
  setText("track", isTracking() ? "Stop" : "Track");
  getElement("track").classList.toggle("running", isTracking());
  getElement("track").disabled = !isTracking() && !boxCount;
  getElement("track-all").hidden = isTracking() || state.labels.size < 2;
  getElement("progress").hidden = !isTracking();
  getElement("progress").value = run?.total_count ? run.done_count / run.total_count : 0;
  setText("run-status", run ? describeRun(run) : "");
  setText("threshold-value", state.threshold.toFixed(2));
  setText("next-review", `${reviewIndices.length} to review ›`);
  getElement("next-review").classList.toggle("warning", reviewIndices.length > 0);
}

function renderHeader() {
  const { model, can_undo: canUndo, can_redo: canRedo } = state.server;
  const modelStatus = model.error ? " failed to load" : model.is_ready ? "" : " is loading…";
  setText("model-status", `${model.name}${modelStatus}`);
  setText("save-status", state.connectionError ? "Disconnected" : state.pendingCount ? "Saving…" : "Saved");
  getElement("save-status").classList.toggle("error", Boolean(state.connectionError));
  getElement("undo").disabled = !canUndo;
  getElement("redo").disabled = !canRedo;
}

function renderViewControls() {
  for (const button of getElement("views").children) button.ariaPressed = state.view.startsWith(button.value);
  setText("band-name", state.session.band_names[getElement("band").value]);
  setText("gain-value", `${state.gain}×`);
  setText("zoom", `${Math.round(100 * getTransform().scale)}%`);
}

/** Fills the video menu. Selecting a video reloads the page with its index. */
export function initialiseVideoMenu(names, selectedIndex) {
  const menu = getElement("video");
  menu.append(...names.map((name, index) => new Option(name, index, false, index === selectedIndex)));
  menu.disabled = names.length === 1;
  menu.addEventListener("change", () => (location.search = `video=${menu.value}`));
}

export function initialisePanels() {
  const { session } = state;
  document.title = `${session.name} · mmft annotate`;
  setText("video-details", `${session.width}×${session.height}, ${session.description}`);
  setText("frame-count", `/ ${session.frame_count}`);
  getElement("save-status").title = session.directory;
  getElement("frame").max = session.frame_count;
  getElement("band").max = session.band_names.length - 1;
  const viewNames = { colour: session.is_false_colour ? "False colour" : "Colour", thermal: "Thermal", blend: "Blend" };
  getElement("views").append(
    ...session.views.map((view) => createElement("button", { value: view, onclick: () => setView(view) }, viewNames[view])),
    createElement("button", { value: "band", onclick: () => showBand(0) }, "Band"),
  );
  getElement("band").addEventListener("input", () => showBand(0));
  for (const name of ["gain", "threshold"]) {
    getElement(name).addEventListener("input", (event) => updateState({ [name]: event.target.valueAsNumber }));
  }
  getElement("speed").addEventListener("change", (event) => event.target.blur());
  getElement("frame").addEventListener("change", (event) => seekFrame(Math.round(event.target.valueAsNumber || 1) - 1));
  getElement("frame").addEventListener("keyup", (event) => event.key === "Enter" && event.target.blur());
  for (const render of [renderHeader, renderTargets, renderSelection, renderToolbar, renderViewControls]) addRenderer(render);
}
