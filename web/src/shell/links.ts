import { navigate, usePathname, useSearch } from "wouter/use-browser-location";
import { addressOf, namesOf } from "@/api/address";

/** The URL of an address or a name on a page, as in `/catalog/workspace/orders.csv?tab=edit`. */
export function linkTo(page: string, address: string, parameters: Record<string, string> = {}): string {
  const query = new URLSearchParams(parameters).toString();
  return `/${[page, ...namesOf(address).map(encodeURIComponent)].join("/")}${query && `?${query}`}`;
}

const PAGE_OF_KIND: Record<string, string> = {
  flow: "flows",
  repository: "repositories",
  sequence: "sequences",
  term: "glossary",
};

/** Where an address, `ADDRESS#column` or `KIND:NAME` is shown, if a page shows it. */
export function linkToId(id: string): string | undefined {
  const [, kind, name = ""] = /^(\w+):(.*)$/.exec(id) ?? [];
  if (kind) return PAGE_OF_KIND[kind] && linkTo(PAGE_OF_KIND[kind], name);
  const [address = "", column] = id.split("#");
  return linkTo("catalog", address, column ? { tab: "information", column: namesOf(column).join("/") } : {});
}

/** The lineage of an address, `ADDRESS#column` or `KIND:NAME`, as it is now or as a run recorded it. */
export function linkToLineage(id: string, run?: string): string {
  const [subject = "", column] = id.split("#");
  const link = linkTo("lineage", subject, {
    ...(column && { column: namesOf(column).join("/") }),
    ...(run && { run }),
  });
  return link.replace(/^(\/lineage\/\w+)%3A/, "$1:");
}

export const linkToSaved = (name: string) => linkTo("lineage", "", { saved: name });

function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** The address or the name that follows the page's own in a URL's path. */
export const subjectOf = (path: string) => addressOf(path.split("/").slice(2).filter(Boolean).map(decoded));

/** The router's own path is no use here, as it decodes `%25`. */
export const useSubject = () => subjectOf(usePathname());

/** A piece of the view's state that lives in the URL. */
export function useParameter(name: string): [string | null, (value: string | null) => void] {
  const parameters = new URLSearchParams(useSearch());
  function set(value: string | null) {
    const next = new URLSearchParams(location.search);
    if (value === null) next.delete(name);
    else next.set(name, value);
    navigate(`${location.pathname}${next.size ? `?${next}` : ""}`);
  }
  return [parameters.get(name), set];
}
