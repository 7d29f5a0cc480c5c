// The plot of the pixel under the pointer, beside the mean of the selected box's centre.

import { getJson } from "./api.js";
import { COLOURS, getTargetColour, prepareCanvas } from "./drawing.js";
import { addRenderer, getLabel, state, updateState } from "./state.js";

const MARGIN = { left: 40, right: 8, top: 8, bottom: 18 };
const MAX_MARKED_BAND_COUNT = 32;
const MAX_LISTED_BAND_COUNT = 4;
const SETTLE_MILLISECONDS = 250; // decoding a frame for its values would compete with scrubbing

const canvas = document.getElementById("spectrum");
let pixel = null;
let sample = null; // the server's response, with its query and its pixel
let isLoading = false;
let settleTimer;

function buildQuery() {
  const box = getLabel(state.target, state.displayed.index)?.box;
  return `${state.displayed.index}/spectrum?x=${pixel[0]}&y=${pixel[1]}${box ? `&box=${box}` : ""}`;
}

async function loadSample() {
  if (isLoading || state.isPlaying || state.isFollowing) return;
  isLoading = true;
  while (sample?.query !== buildQuery()) {
    const request = { query: buildQuery(), pixel };
    const response = await getJson(`sessions/${state.session.id}/frames/${request.query}`).catch(() => ({}));
    sample = { ...request, ...response };
    updateState();
    if (request.pixel === pixel) break;
  }
  isLoading = false;
}

/** Requests the values at `point`, in frame pixels. Outside the frame, the last values remain. */
export function inspectPixel(point) {
  const [x, y] = point.map(Math.floor);
  if (x < 0 || y < 0 || x >= state.session.width || y >= state.session.height) return;
  pixel = [x, y];
  loadSample();
}

function formatValue(value) {
  if (value === null) return "–";
  if (Math.abs(value) >= 1e5) return value.toExponential(1);
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(3)));
}

function drawSeries(context, points, colour) {
  context.strokeStyle = colour;
  context.fillStyle = colour;
  context.lineWidth = 1.5;
  context.beginPath();
  points.forEach((point, band) => point && context[points[band - 1] ? "lineTo" : "moveTo"](...point));
  context.stroke();
  if (points.length > MAX_MARKED_BAND_COUNT) return;
  for (const point of points) if (point) context.fillRect(point[0] - 2, point[1] - 2, 4, 4);
}

function renderSpectrum() {
  clearTimeout(settleTimer);
  if (pixel && sample?.query !== buildQuery()) settleTimer = setTimeout(loadSample, SETTLE_MILLISECONDS);
  const { context, width, height } = prepareCanvas(canvas);
  const names = state.session.band_names;
  const series = [[sample?.box_mean, getTargetColour(state.target)], [sample?.values, COLOURS.text]].filter(([values]) => values);
  const finiteValues = series.flatMap(([values]) => values).filter((value) => value !== null);
  const listedValues = names.length <= MAX_LISTED_BAND_COUNT && sample?.values?.map((value, band) => `${names[band]} ${formatValue(value)}`);
  const legend = sample?.box_mean ? "White: this pixel. Colour: the target." : "";
  document.getElementById("pointer").textContent = sample ? `x ${sample.pixel[0]}, y ${sample.pixel[1]}` : "";
  document.getElementById("pixel-values").textContent = listedValues ? listedValues.join(", ") : legend;
  context.fillStyle = COLOURS.muted;
  context.textAlign = "center";
  if (!finiteValues.length) return context.fillText("Move the pointer over the frame", width / 2, height / 2);
  const min = Math.min(...finiteValues);
  const max = Math.max(...finiteValues);
  const toX = (band) => MARGIN.left + ((width - MARGIN.left - MARGIN.right) * (band + 0.5)) / names.length;
  const toY = (value) => MARGIN.top + (height - MARGIN.top - MARGIN.bottom) * (max > min ? (max - value) / (max - min) : 0.5);
  const tickStride = Math.ceil(names.length / (names.some((name) => name.length > 2) ? 4 : 8));
  for (let band = Math.floor((tickStride - 1) / 2); band < names.length; band += tickStride) context.fillText(names[band], toX(band), height - 3);
  context.textAlign = "right";
  for (const value of [min, max]) context.fillText(formatValue(value), MARGIN.left - 4, toY(value) + 4, MARGIN.left - 4);
  context.fillStyle = COLOURS.grid;
  for (const value of [min, max]) context.fillRect(MARGIN.left, toY(value), width - MARGIN.left - MARGIN.right, 1);
  if (state.view.startsWith("band-")) context.fillRect(toX(Number(state.view.slice(5))) - 2, 0, 4, height - MARGIN.bottom);
  for (const [values, colour] of series) {
    drawSeries(context, values.map((value, band) => value !== null && [toX(band), toY(value)]), colour);
  }
}

export function initialiseSpectrum() {
  addRenderer(renderSpectrum);
}
