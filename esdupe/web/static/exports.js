// The export dialog: starts exports, and lists the server's jobs with their progress.

import { getJson, omitEmptyValues, postJson, sendRequest } from "./api.js";
import { getById, h, renderButton, setChildrenKeepingFocus } from "./dom.js";
import { describeFilters } from "./filters.js";
import { formatCount, formatFileSize, formatNumber, renderTime, truncateText } from "./format.js";
import { translateMessage } from "./messages.js";
import { buildSimilarQuery, getFilter, getState } from "./state.js";

const POLL_INTERVAL_MILLISECONDS = 1000;
const MAX_SCOPE_LENGTH = 60;

const dialog = getById("exports");
const form = getById("new-export");
const errorMessage = getById("export-error");
const openButton = getById("open-exports");
const jobList = getById("jobs");
const { what, format, start } = form.elements;
const statusElements = new Map();
let exportFilter;
let renderedJobStates;
let pollTimer;
let hasPollFailed = false;

openButton.onclick = () => {
  const state = getState();
  const { text, method, threshold, radius } = buildSimilarQuery(state);
  const similar = state.view === "similar" && text && omitEmptyValues({ text, method, threshold, radius });
  openExportDialog({ ...getFilter(state), similar });
};
form.onsubmit = async (event) => {
  event.preventDefault();
  if (start.ariaDisabled) return; // unlike `disabled`, this keeps the focus
  start.ariaDisabled = "true";
  const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  await showRequestResult(postJson("exports", { ...exportFilter, timezone, what: what.value, format: format.value }));
  start.ariaDisabled = null;
};
// The first click of a double click changes the list, so the second would land on another job's button.
dialog.addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("a, button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

export function openExportDialog(filter) {
  exportFilter = filter;
  if (filter.cluster) what.value = "posts";
  getById("export-scope").textContent = `${describeScope(filter)}.`;
  errorMessage.textContent = "";
  dialog.showModal();
  pollExportJobs();
}

function describeScope({ cluster, variant, similar, ...filter }) {
  const labels = describeFilters(filter).map(({ label }) => label);
  const scope = similar ? `The best posts, up to ${formatNumber(10_000)}, that are similar to “${truncateText(similar.text ?? similar.id, MAX_SCOPE_LENGTH)}”`
    : cluster ? `${variant ? "One variant of" : "All of"} ${truncateText(cluster, MAX_SCOPE_LENGTH)}` : "All posts";
  return labels.length ? `${scope}, filtered by ${labels.join(", ")}` : scope;
}

async function showRequestResult(responsePromise) {
  errorMessage.textContent = await responsePromise.then(() => "", (error) => error.message);
  await pollExportJobs();
}

const isActive = (job) => job.state === "queued" || job.state === "running";

/** Updates the job list, and repeats while a job is active or the request fails. */
export async function pollExportJobs() {
  let shouldRepeat = true;
  try {
    const jobs = await getJson("exports");
    const activeCount = jobs.filter(isActive).length;
    openButton.textContent = activeCount ? `Export (${activeCount} running)` : "Export";
    updateJobList(jobs);
    shouldRepeat = activeCount > 0;
    if (hasPollFailed) errorMessage.textContent = "";
    hasPollFailed = false;
  } catch (error) {
    errorMessage.textContent = error.message;
    hasPollFailed = true;
    shouldRepeat = error.status !== 401;
  }
  clearTimeout(pollTimer);
  if (shouldRepeat) pollTimer = setTimeout(pollExportJobs, POLL_INTERVAL_MILLISECONDS);
}

/** Replaces the buttons only when a job's state changes, because a click on a replaced button is lost. */
function updateJobList(jobs) {
  const jobStates = jobs.map((job) => job.id + job.state).join();
  if (jobStates !== renderedJobStates) {
    renderedJobStates = jobStates;
    statusElements.clear();
    setChildrenKeepingFocus(jobList, jobs.map(renderJob));
  }
  for (const job of jobs) setChildrenKeepingFocus(statusElements.get(job.id), renderJobStatus(job));
}

function renderJob(job) {
  statusElements.set(job.id, h("div", { class: "status" }));
  const deleteJob = () => {
    if (job.state === "done" && !confirm(`Delete ${job.file} from the server? It is deleted for everyone.`)) return;
    start.focus();
    showRequestResult(sendRequest(`exports/${job.id}`, { method: "DELETE" }));
  };
  const href = `api/exports/${job.id}/file`;
  // The browser would save the error response for an export that someone else has deleted.
  const downloadFile = (event) => {
    event.preventDefault();
    showRequestResult(getJson(`exports/${job.id}`).then(({ state }) => state === "done" && h("a", { href, download: "" }).click()));
  };
  return h("li", {},
    h("div", { class: "content" },
      h("strong", {}, job.file),
      h("div", { class: "muted" }, renderTime(job.created), ` · ${describeScope(job.request)}`),
      statusElements.get(job.id)),
    job.state === "done" && h("a", { class: "button primary", href, onclick: downloadFile }, "Download"),
    renderButton(isActive(job) ? "Cancel" : "Delete", deleteJob, { "data-key": job.id }));
}

function renderJobStatus({ state, posts, total, rows, unenriched, bytes, error }) {
  if (state === "failed") return h("span", { class: "error" }, `Failed. ${translateMessage(error)}`);
  const omittedNote = unenriched > 0 && `; left out: ${formatCount(unenriched, "post")} not yet enriched`;
  if (state === "done") return [`${formatCount(rows, "row")}, ${formatFileSize(bytes)}`, omittedNote];
  if (state === "queued") return "Waiting for another export to finish";
  const progressBar = h("progress", total ? { max: total, value: posts } : {});
  return [progressBar, total > 0 && ` ${formatNumber(posts)} of ${formatCount(total, "post")} read`];
}
