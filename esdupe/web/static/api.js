// The HTTP API client. A failed request throws an Error with the server's message and the HTTP `status`,
// which is 0 if there was no response.

import { translateMessage } from "./messages.js";

const CONNECTION_ERROR = "Cannot connect to the esdupe server.";

/** Builds a query string, omitting empty values. An array value repeats its parameter. */
export function encodeQuery(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((item) => [name, item]));
  return new URLSearchParams(pairs.filter(([, value]) => value)).toString();
}

export const getJson = (path, parameters = {}, signal) => sendRequest(`${path}?${encodeQuery(parameters)}`, { signal });

export const omitEmptyValues = (parameters) => Object.fromEntries(Object.entries(parameters).filter(([, value]) => value));

export function postJson(path, parameters, signal) {
  const headers = { "content-type": "application/json" };
  return sendRequest(path, { method: "POST", headers, body: JSON.stringify(omitEmptyValues(parameters)), signal });
}

export async function sendRequest(path, options) {
  const response = await fetchResponse(path, options);
  return response.status === 204 ? null : response.json();
}

export async function fetchResponse(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw createError(CONNECTION_ERROR, 0);
  });
  const { ok, status } = response;
  if (ok) return response;
  const { error = `The server returned HTTP status ${status}.` } = await response.json().catch(() => ({}));
  if (status === 401) throw createError("You are signed out. Reload the page to sign in.", status);
  throw createError(status === 503 ? `The search server is down or busy. ${translateMessage(error)}` : error, status);
}

export const isRetryable = (error) => error.status === 0 || error.status === 503;

function createError(message, status) {
  return Object.assign(new Error(translateMessage(message)), { status });
}
