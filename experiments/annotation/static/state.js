// The page's state. Frame indices count from 0, and are displayed from 1.

export const state = {
  session: null, // the open video, as the server describes it
  server: { serial: -1, revision: 0, run: null, model: null }, // the latest snapshot
  labels: new Map(), // for each target number, an array with a label or undefined for each frame
  labelsVersion: 0,
  target: 1,
  index: 0, // the requested frame
  displayed: null, // { index, view, bitmap }, which lags behind `index` while a frame loads
  range: null, // [first, last], inclusive
  view: "colour",
  gain: 1,
  threshold: 0.7,
  isPlaying: false,
  isFollowing: false, // whether `index` follows the tracker
  pendingCount: 0, // edits that the server has not confirmed
  pendingPoint: null,
  connectionError: null,
};

const renderers = [];
let isRenderScheduled = false;

export function addRenderer(render) {
  renderers.push(render);
}

/** Applies `changes` to the state, and schedules one rendering. */
export function updateState(changes = {}) {
  Object.assign(state, changes);
  if (isRenderScheduled || !state.session) return;
  isRenderScheduled = true;
  requestAnimationFrame(() => {
    isRenderScheduled = false;
    for (const render of renderers) render();
  });
}

/** Applies the server's rows of [target, index, label or null]. */
export function applyLabelChanges(changes) {
  const shortenedTargets = new Set();
  for (const [target, index, row] of changes) {
    if (!state.labels.has(target)) state.labels.set(target, new Array(state.session.frame_count));
    state.labels.get(target)[index] = row ? { box: row[0], origin: row[1], confidence: row[2] } : undefined;
    if (!row) shortenedTargets.add(target);
  }
  for (const target of shortenedTargets) {
    if (!state.labels.get(target).some(Boolean)) state.labels.delete(target);
  }
  if (changes.length) state.labelsVersion++;
}

export function getLabel(target, index) {
  return state.labels.get(target)?.[index];
}

/** Returns the labelled targets and the selected one, in increasing order. */
export function listTargets() {
  return [...new Set([...state.labels.keys(), state.target])].sort((a, b) => a - b);
}

export function needsReview(label) {
  return label?.origin === "model" && (!label.box || label.confidence < state.threshold);
}

const summaries = { key: null, byTarget: new Map() };

/** Returns the target's label count, its box count, and the first index of each run of frames that need review. */
export function summariseTarget(target) {
  const key = `${state.labelsVersion} ${state.threshold}`;
  if (summaries.key !== key) Object.assign(summaries, { key, byTarget: new Map() });
  if (!summaries.byTarget.has(target)) {
    const summary = { labelCount: 0, boxCount: 0, reviewIndices: [] };
    state.labels.get(target)?.forEach((label, index, labels) => {
      if (label?.box) summary.boxCount++;
      if (label && (label.box || label.origin !== "model")) summary.labelCount++;
      if (needsReview(label) && !needsReview(labels[index - 1])) summary.reviewIndices.push(index);
    });
    summaries.byTarget.set(target, summary);
  }
  return summaries.byTarget.get(target);
}

export function isTracking() {
  return Boolean(state.server.run?.is_active);
}
