import { useQueries } from "@tanstack/react-query";
import { useMemo } from "react";
import { ancestorsOf, nameOf } from "@/api/address";
import { api, messageOf, type Schemas } from "@/api/client";
import { useSearch } from "@/api/search";
import { plain } from "@/ui/wording";

export type Entry = Schemas["Listed"];

/** One line of the tree: an entry, or a word about the container above it. */
export interface Line {
  depth: number;
  entry?: Entry;
  isOpen?: boolean;
  note?: string;
}

interface Listing {
  data?: Entry[];
  error: unknown;
}

/** What is in a container. The empty address holds the connections. */
export const listing = (address: string) =>
  api.queryOptions("get", "/api/catalog/entries", { params: { query: address ? { address } : {} } });

const bare = (results: Listing[]) => results.map(({ data, error }) => ({ data, error }));

/** The lines in view. With a filter, those are the matches among all that is listed or that search finds. */
export function useLines(open: ReadonlySet<string>, filter: string): Line[] {
  const { hits, waiting } = useSearch(filter);
  const found = useMemo(() => new Set(hits?.filter((hit) => hit.kind === "dataset").map((hit) => hit.id)), [hits]);
  const containers = useMemo(() => {
    const inView = [...open].filter((address) => ancestorsOf(address).every((above) => open.has(above)));
    return [...new Set(["", ...inView, ...[...found].flatMap(ancestorsOf)])];
  }, [open, found]);
  const listings = useQueries({ queries: containers.map(listing), combine: bare });

  return useMemo(() => {
    const text = filter.trim().toLowerCase();
    const byAddress = new Map(containers.map((address, index) => [address, listings[index]]));
    function under(address: string, depth: number): Line[] {
      const { data, error } = byAddress.get(address) ?? {};
      if (!data?.length)
        return text ? [] : [{ depth, note: error ? plain(messageOf(error)) : data ? "Empty" : "Loading…" }];
      return data.flatMap((entry) => {
        const isListed = entry.opens && byAddress.has(entry.address);
        const below = isListed ? under(entry.address, depth + 1) : [];
        const fits =
          !text || below.length || found.has(entry.address) || nameOf(entry.address).toLowerCase().includes(text);
        return fits ? [{ depth, entry, isOpen: below.length > 0 }, ...below] : [];
      });
    }
    const lines = under("", 0);
    return lines.length ? lines : [{ depth: 0, note: waiting ? "Searching…" : "Nothing matches." }];
  }, [containers, listings, filter, found, waiting]);
}
