// What the browser keeps, and how it talks to `abreast ui`.

export const kept = (name, otherwise) => JSON.parse(localStorage.getItem(`abreast-${name}`)) ?? otherwise;

export function keep(name, value) {
  if (value) localStorage.setItem(`abreast-${name}`, JSON.stringify(value));
  else localStorage.removeItem(`abreast-${name}`);
}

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
