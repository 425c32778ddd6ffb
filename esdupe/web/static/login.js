// The sign-in form. It exchanges the token for a session cookie, so that the token never appears in a URL.

import { sendRequest } from "./api.js";

const form = document.querySelector("form");
form.onsubmit = async (event) => {
  event.preventDefault();
  try {
    await sendRequest("session", { method: "POST", headers: { authorization: `Bearer ${form.elements.token.value.trim()}` } });
    location.reload();
  } catch (error) {
    document.querySelector(".error").textContent = error.status === 401 ? "The token is incorrect." : error.message;
  }
};
