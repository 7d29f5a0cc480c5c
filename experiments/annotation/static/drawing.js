// Colours and canvas functions that the viewer, the timeline and the spectrum use.

export const COLOURS = { text: "#e4e7ec", muted: "#98a1b0", grid: "#2e333d", review: "#f0a929", lost: "#e5534b", absent: "#59616e" };
const TARGET_COLOURS = ["#00c88c", "#56b4e9", "#e58cc0", "#a995ff", "#b5de5a", "#5be3e0"];

export function getTargetColour(target) {
  return TARGET_COLOURS[(target - 1) % TARGET_COLOURS.length];
}

export function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/** Clears `canvas`, and returns its context in CSS pixels with its size. */
export function prepareCanvas(canvas) {
  const width = canvas.clientWidth;
  const height = canvas.clientHeight;
  const size = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = "11px system-ui, sans-serif";
  return { context, width, height };
}

/** Returns the zoom factor of a wheel event, whose unit is pixels, lines or pages. */
export function getZoomFactor(event) {
  return Math.exp(-clamp(event.deltaY * (event.deltaMode ? 30 : 1), -200, 200) / 400);
}
