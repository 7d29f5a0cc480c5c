// Sends edits in order, and keeps the labels equal to the server's.

import { getJson, postJson } from "./api.js";
import { displayRequestedFrame, showFrame } from "./frames.js";
import { applyLabelChanges, isTracking, state, updateState } from "./state.js";

const TRACKING_POLL_MILLISECONDS = 120;
const IDLE_POLL_MILLISECONDS = 1000;

let queue = Promise.resolve();
let pollTimer;

/** Displays an error until the next edit or click on it. An empty `text` hides it. */
export function showMessage(text) {
  const element = document.getElementById("message");
  element.textContent = text;
  element.hidden = !text;
}

function applySnapshot(snapshot) {
  if (snapshot.serial < state.server.serial) return;
  const previous = state.server;
  applyLabelChanges(snapshot.changes);
  updateState({ server: snapshot, connectionError: null });
  const { run, model } = snapshot;
  if (run && state.isFollowing && run.index !== state.index) showFrame(run.index);
  if (!run?.is_active) updateState({ isFollowing: false });
  if (run?.error && (previous.run?.is_active || run.error !== previous.run?.error)) showMessage(run.error);
  if (model.error && !previous.model?.error) showMessage(model.error);
}

function schedulePoll() {
  clearTimeout(pollTimer);
  pollTimer = setTimeout(pollServer, isTracking() ? TRACKING_POLL_MILLISECONDS : IDLE_POLL_MILLISECONDS);
}

export async function pollServer() {
  try {
    const snapshot = await getJson(`sessions/${state.session.id}/state?since=${state.server.revision}`);
    if (state.connectionError) {
      showMessage("");
      displayRequestedFrame();
    }
    applySnapshot(snapshot);
  } catch (error) {
    showMessage(error.message);
    updateState({ connectionError: error.message, isPlaying: false });
  }
  schedulePoll();
}

/**
 * Sends a request after all earlier ones, and resolves to the server's snapshot, or to null if it fails.
 * `onSuccess` is called before the snapshot is applied.
 */
export function sendRequest(name, body, onSuccess) {
  showMessage("");
  updateState({ pendingCount: state.pendingCount + 1 });
  queue = queue.then(async () => {
    try {
      const snapshot = await postJson(`sessions/${state.session.id}/${name}?since=${state.server.revision}`, body);
      onSuccess?.();
      applySnapshot(snapshot);
      schedulePoll();
      return snapshot;
    } catch (error) {
      showMessage(error.message);
      if (error.status !== 400) updateState({ connectionError: error.message });
      return null;
    } finally {
      updateState({ pendingCount: state.pendingCount - 1 });
    }
  });
  return queue;
}
