// Asks for the server's token. It is kept until the browser's tab is closed.
import { hasToken, setToken } from "./api.js";
import { h } from "./dom.js";

export function signinSection(onToken) {
  const field = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", "aria-label": "Token" });
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(field.value.trim());
    onToken();
  };
  const note = hasToken()
    ? h("p.failure", { role: "alert" }, "That token was not accepted. Check it and try again.")
    : h("p.quiet", {}, "Whoever runs the server can give it to you.");
  const row = h(".bar.unbroken", {}, field, h("button.primary", {}, "Open"));
  setTimeout(() => field.focus());
  return { element: h("form.card.signin", { onsubmit }, h("h1", {}, "This gallery needs a token"), note, row) };
}
