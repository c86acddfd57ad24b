/** An address is `CONNECTION/PATH`, with each `%`, `/` and `#` inside a name percent-encoded. */

export function namesOf(address: string): string[] {
  return address ? address.split("/").map((part) => part.replace(/%(25|2F|23)/gi, decodeURIComponent)) : [];
}

export function addressOf(names: string[]): string {
  return names.map((name) => name.replace(/[%/#]/g, encodeURIComponent)).join("/");
}

/** An address, `ADDRESS#column` or `KIND:NAME` as people read it, with the real names. It cannot be parsed back. */
export const readable = (id: string) =>
  id
    .replace(/^(\w+):/, "$1 ")
    .replace("#", " › ")
    .replace(/%(25|2F|23)/gi, decodeURIComponent);

/** An address in a text field. It keeps only the escapes without which it would name something else. */
export const asTyped = (address: string) => address.replace(/%23|%25(?!25|2F|23)/gi, decodeURIComponent);
export const fromTyped = (text: string) => text.replace(/#|%(?!25|2F|23)/gi, encodeURIComponent);

export const nameOf = (address: string) => namesOf(address).at(-1) ?? "";
export const parentOf = (address: string) => addressOf(namesOf(address).slice(0, -1));
export const childOf = (address: string, name: string) => addressOf([...namesOf(address), name]);
export const contains = (outer: string, address: string) => `${address}/`.startsWith(`${outer}/`);

/** From the connection down to the parent. */
export function ancestorsOf(address: string): string[] {
  const parent = parentOf(address);
  return parent ? [...ancestorsOf(parent), parent] : [];
}
