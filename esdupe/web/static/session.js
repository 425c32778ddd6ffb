// The sign-out button, which is shown only if the server has a token.

import { getJson, sendRequest } from "./api.js";
import { getById } from "./dom.js";
import { showOutage } from "./new-posts.js";

export async function showSignOutButton(signal) {
  const button = getById("sign-out");
  button.hidden = !(await getJson("session", {}, signal)).signed_in;
  button.onclick = () => sendRequest("session", { method: "DELETE" }).then(
    () => location.reload(),
    (error) => showOutage(`You are still signed in. ${error.message}`));
}
