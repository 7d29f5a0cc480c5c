// Opens a video, and starts the page's components.

import { getJson, postJson } from "./api.js";
import { initialiseCommands } from "./commands.js";
import { showFrame } from "./frames.js";
import { initialisePanels, initialiseVideoMenu } from "./panels.js";
import { initialiseSpectrum } from "./spectrum.js";
import { state, updateState } from "./state.js";
import { pollServer, showMessage } from "./sync.js";
import { initialiseTimeline } from "./timeline.js";
import { initialiseViewer } from "./viewer.js";

async function startPage() {
  const videos = await getJson("videos");
  const videoIndex = Number(new URLSearchParams(location.search).get("video") ?? videos.open_index);
  initialiseVideoMenu(videos.names, videoIndex);
  state.session = await postJson(`videos/${videoIndex}/open`);
  await pollServer();
  if (state.connectionError) return;
  initialiseViewer();
  initialiseTimeline();
  initialiseSpectrum();
  initialisePanels();
  initialiseCommands();
  updateState({ target: state.labels.size ? Math.min(...state.labels.keys()) : 1 });
  showFrame(Math.max(state.labels.get(state.target)?.findIndex(Boolean) ?? 0, 0));
}

document.getElementById("message").addEventListener("click", () => getSelection().isCollapsed && showMessage(""));
addEventListener("beforeunload", (event) => state.pendingCount && event.preventDefault());
startPage().catch((error) => showMessage(error.message));
