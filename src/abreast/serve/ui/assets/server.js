// Calls `abreast ui`.

import { kept } from "./storage.js";

// The answer has a `refusal` if nothing came of the call.
export async function call(name, given = {}) {
  const headers = { "Abreast-Key": kept("key", "") };
  try {
    const options = { method: "POST", headers, body: JSON.stringify(given), referrerPolicy: "same-origin" };
    return await (await fetch(`/ui/${name}`, options)).json();
  } catch {
    return { refusal: "`abreast ui` does not answer. Start it again, and look at the run. Your text is kept." };
  }
}
