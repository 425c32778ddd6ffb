// The report button: downloads the ranking on the screen as a file.

import { encodeQuery, fetchResponse } from "./api.js";
import { h, renderButton } from "./dom.js";
import { openFormDialog } from "./form-dialog.js";
import { formatCount } from "./format.js";

const MAX_TITLE_LENGTH = 200;
const FORMATS = { xlsx: "Excel", html: "Web page, to print or send", csv: "CSV" };

/** `parameters` are those of the request that returned `ranking`. */
export function renderReportButton(ranking, parameters) {
  const openDialog = () => {
    const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const onSubmit = ({ format, title }) => downloadReport({ ...parameters, timezone, format: format.value, title: title.value });
    openFormDialog("Report", [
      h("p", { class: "muted" }, `The ${formatCount(ranking.clusters.length, "row")} of this view, with times in ${timezone}.`),
      h("label", {}, "Title", h("input", { name: "title", maxlength: MAX_TITLE_LENGTH, placeholder: "Optional", autofocus: "" })),
      h("label", {}, "Format",
        h("select", { name: "format" }, Object.entries(FORMATS).map(([value, label]) => h("option", { value }, label)))),
    ], { submitLabel: "Download", onSubmit });
  };
  return ranking.clusters.length > 0 && renderButton("Report", openDialog, { "data-key": "report" });
}

/** A plain link would save an error response as the file. */
async function downloadReport(parameters) {
  const response = await fetchResponse(`report?${encodeQuery(parameters)}`);
  const [, download] = response.headers.get("content-disposition").match(/filename="(.+)"/);
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download }).click();
  URL.revokeObjectURL(href);
}
