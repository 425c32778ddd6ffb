// A modal dialog that exists only while it is open.

import { h, renderButton } from "./dom.js";

/** Shows `content`. Submitting the form awaits `onSubmit(elements)`, then closes the dialog or shows the error. */
export function openFormDialog(title, content, { submitLabel, onSubmit } = {}) {
  const errorMessage = h("p", { class: "error", role: "alert" });
  const submitButton = onSubmit && h("button", { class: "primary" }, submitLabel);
  const onsubmit = async (event) => {
    event.preventDefault();
    if (submitButton.ariaDisabled) return; // unlike `disabled`, this keeps the focus
    submitButton.ariaDisabled = "true";
    errorMessage.textContent = "";
    try {
      await onSubmit(event.target.elements);
      dialog.close();
    } catch (error) {
      errorMessage.textContent = error.message;
    }
    submitButton.ariaDisabled = null;
  };
  const dialog = h("dialog", { class: "form-dialog", "aria-label": title, onclose: () => dialog.remove() },
    h("div", { class: "heading" }, h("h2", {}, title), renderButton("Close", () => dialog.close())),
    h("form", { onsubmit }, content, errorMessage, submitButton));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
