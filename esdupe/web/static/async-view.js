// An element that loads its own content, and reloads it only when its query changes.

import { isRetryable } from "./api.js";
import { renderButton, renderMessage, setChildren, setChildrenKeepingFocus } from "./dom.js";

const failedViews = new Set();

/** Reloads the views whose last request failed with a retryable error. */
export function retryFailedViews() {
  for (const view of [...failedViews]) view.element.isConnected ? view.reload() : failedViews.delete(view);
}

export class AsyncView {
  #queryKey;
  #loadContent;
  #abortController;

  constructor(element) {
    this.element = element;
  }

  /** Shows the content that `loadContent(signal)` resolves to, unless `query` equals the previous query. */
  load(query, loadContent) {
    const queryKey = JSON.stringify(query);
    if (queryKey === this.#queryKey) return;
    this.#queryKey = queryKey;
    this.#loadContent = loadContent;
    this.reload();
  }

  /** Loads the content again. The old content stays visible, dimmed, until the request completes. */
  async reload() {
    if (!this.#loadContent) return;
    this.#abortController?.abort();
    const { signal } = (this.#abortController = new AbortController());
    failedViews.delete(this);
    this.element.ariaBusy = "true";
    if (!this.element.firstChild) setChildren(this.element, renderMessage("Loading…"));
    const content = await this.#loadContent(signal).catch((error) => signal.aborted || this.#handleError(error));
    if (signal.aborted) return;
    setChildrenKeepingFocus(this.element, content);
    this.element.ariaBusy = "false";
  }

  clear() {
    this.#abortController?.abort();
    this.#queryKey = this.#loadContent = undefined;
    setChildren(this.element).ariaBusy = "false";
  }

  #handleError(error) {
    if (isRetryable(error)) failedViews.add(this);
    const message = renderMessage("This could not be loaded", error.message, renderButton("Try again", () => this.reload()));
    message.role = "alert";
    return message;
  }
}
