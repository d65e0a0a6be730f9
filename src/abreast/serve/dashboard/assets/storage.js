// What the browser keeps between pages. If it refuses to store a value, that lasts as long as the page.

const unstored = new Map();

export function kept(name, otherwise) {
  try {
    return JSON.parse(unstored.get(name) ?? localStorage.getItem(`abreast-${name}`)) ?? otherwise;
  } catch {
    return otherwise;
  }
}

// Null removes it.
export function keep(name, value) {
  try {
    if (value === null) localStorage.removeItem(`abreast-${name}`);
    else localStorage.setItem(`abreast-${name}`, JSON.stringify(value));
    unstored.delete(name);
  } catch {
    unstored.set(name, JSON.stringify(value));
  }
}
