// Addresses within the page, such as #search?like=17 and #gallery?label=…

export const linkTo = (name, query) => `#${name}?${new URLSearchParams(query)}`;

/** The empty label stands for the photos that have none. */
export const labelLink = (label) => linkTo("gallery", { label });

export function currentPlace() {
  const [name, query] = location.hash.slice(1).split("?");
  return { name, query: new URLSearchParams(query) };
}
