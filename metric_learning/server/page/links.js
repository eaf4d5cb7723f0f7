// Addresses within the page, such as #search and #gallery?label=…

/** The empty label stands for the photos that have none. */
export const labelLink = (label) => `#gallery?${new URLSearchParams({ label })}`;

export function currentPlace() {
  const [name, query] = location.hash.slice(1).split("?");
  return { name, label: new URLSearchParams(query).get("label") };
}
