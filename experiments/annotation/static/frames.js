// Loads, caches and plays frames.

import { fetchResponse } from "./api.js";
import { clamp } from "./drawing.js";
import { state, updateState } from "./state.js";

const MAX_CACHED_PIXELS = 40e6;
const MAX_CACHED_FRAMES = 200;
const MAX_PREFETCH_COUNT = 4;

const cache = new Map(); // promises of frames, from the least to the most recently used
let isLoading = false;
let playbackNumber = 0;

async function fetchFrame(index, view) {
  const response = await fetchResponse(`sessions/${state.session.id}/frames/${index}?view=${view}`);
  return createImageBitmap(await response.blob());
}

function loadFrame(index, view) {
  const key = `${index} ${view}`;
  const frame =
    cache.get(key) ??
    fetchFrame(index, view).then(
      (bitmap) => ({ index, view, bitmap }),
      (error) => {
        cache.delete(key);
        return { index, view, error: error.message };
      },
    );
  cache.delete(key);
  cache.set(key, frame);
  const { width, height } = state.session;
  if (cache.size > clamp(MAX_CACHED_PIXELS / (width * height), MAX_PREFETCH_COUNT + 2, MAX_CACHED_FRAMES)) {
    const [oldestKey, oldest] = cache.entries().next().value;
    cache.delete(oldestKey);
    oldest.then(({ bitmap }) => bitmap !== state.displayed?.bitmap && bitmap?.close());
  }
  return frame;
}

/** Loads the requested frame. One request is in flight, so scrubbing skips frames instead of queueing them. */
export async function displayRequestedFrame() {
  if (isLoading) return;
  isLoading = true;
  do {
    updateState({ displayed: await loadFrame(state.index, state.view) });
  } while (state.displayed.index !== state.index || state.displayed.view !== state.view);
  isLoading = false;
}

export function showFrame(index) {
  updateState({ index: clamp(index, 0, state.session.frame_count - 1) });
  displayRequestedFrame();
}

/** As `showFrame`, for a user's navigation, which ends playback and following. */
export function seekFrame(index) {
  updateState({ isPlaying: false, isFollowing: false });
  showFrame(index);
}

export function setView(view) {
  updateState({ view });
  displayRequestedFrame();
}

/** Plays at the video's rate times `getSpeed()`, or as fast as frames load. Speeds above 1 skip frames. */
export async function playFrames(getSpeed) {
  const number = ++playbackNumber;
  const lastIndex = state.session.frame_count - 1;
  if (state.index === lastIndex) showFrame(0);
  updateState({ isPlaying: true, isFollowing: false });
  let dueTime = performance.now();
  while (state.index < lastIndex) {
    const stride = Math.max(getSpeed(), 1);
    const index = Math.min(state.index + stride, lastIndex);
    const frame = loadFrame(index, state.view);
    // Concurrent requests can arrive out of order, and a video decoder would restart at a keyframe for each.
    const prefetchCount = state.server.random_access_views.includes(state.view) ? MAX_PREFETCH_COUNT : 0;
    for (let step = 1; step <= prefetchCount; step++) loadFrame(Math.min(index + step * stride, lastIndex), state.view);
    await frame;
    dueTime = Math.max(dueTime + (1000 * stride) / (getSpeed() * state.session.frame_rate), performance.now());
    await new Promise((resolve) => setTimeout(resolve, dueTime - performance.now()));
    if (!state.isPlaying || number !== playbackNumber) return;
    showFrame(index);
  }
  updateState({ isPlaying: false });
}
