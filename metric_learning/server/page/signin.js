// Asks for the server's token, over whatever is on the screen. It is kept until the tab is closed.
import { fill, h } from "./dom.js";

const KEY = "metric-learning token";
let asking = null;

export const token = () => sessionStorage.getItem(KEY);

/** Resolves once there is another token than the one that was `refused`. */
export function askToken(refused) {
  if (token() !== refused) return Promise.resolve();
  return (asking ??= new Promise((resolve) => {
    const field = h("input", {
      type: "password",
      required: true,
      autofocus: true,
      pattern: "\\s*[!-~]+\\s*",
      "aria-label": "Token",
    });
    const dialog = h("dialog.signin", {
      "aria-label": "Token",
      onclose: () => dialog.isConnected && dialog.showModal(),
    });
    function onsubmit(event) {
      event.preventDefault();
      sessionStorage.setItem(KEY, field.value.trim());
      dialog.close();
      dialog.remove();
      asking = null;
      resolve();
    }
    const note = refused
      ? h(
          "p.failure",
          { role: "alert" },
          "The token was not accepted. Enter the current one, and the page carries on where it was.",
        )
      : h("p.quiet", {}, "Whoever runs the server can give it to you.");
    const row = h(".bar.unbroken", {}, field, h("button.primary", {}, "Open"));
    document.body.append(
      fill(dialog, h("form", { onsubmit }, h("h2", {}, "This gallery needs a token"), note, row)),
    );
    dialog.showModal();
  }));
}
