import { useEffect, useMemo, useRef, useState } from "react";
import { api, COSTLY, http, queries, type Schemas } from "@/api/client";
import { useCan } from "@/api/session";
import { useAction } from "@/state/action";
import { type Design, documentOf, type Link, type Nodes } from "./design";
import { disagree, withoutEchoes } from "./remarks";
import { named } from "./saving";

export type Column = Schemas["Heading"];

const PAUSE = 300;
const LONG_PAUSE = 2000;
/** From this many nodes, a check of the whole flow is too slow to follow typing. */
export const LARGE = 50;
const NOTHING: Schemas["FlowCheck"] = { faults: [], notices: [], columns: {}, placements: {} };

/** The value once it has rested, and the server has answered for the one before. So requests never pile up. */
function useRested<T>(value: T, isBusy: { current: boolean }, pause = PAUSE): [rested: T, isLatest: boolean] {
  const text = useMemo(() => JSON.stringify(value), [value]);
  const [rested, setRested] = useState(text);
  useEffect(() => {
    if (text === rested) return;
    const timer = setInterval(() => isBusy.current || setRested(text), pause);
    return () => clearInterval(timer);
  }, [text, rested, isBusy, pause]);
  return [useMemo(() => JSON.parse(rested), [rested]), text === rested];
}

/** The last answer stands until the next comes. */
function useAnswer(name: string, latest: { nodes: Nodes } | null, pause: number) {
  const can = useCan();
  const isBusy = useRef(false);
  const [document, isLatest] = useRested(latest, isBusy, pause);
  const { data, error, isFetching, isPlaceholderData } = api.useQuery(
    "post",
    "/api/flows/{name}/check",
    { ...named(name), body: can("editor") ? { document } : {} },
    { ...COSTLY, enabled: can("reader") && document !== null, gcTime: 10_000, placeholderData: (last) => last },
  );
  isBusy.current = isFetching;
  return { data, error, nodes: document?.nodes, isCurrent: isLatest && data !== undefined && !isPlaceholderData };
}

/** What is wrong with the design, and each output's columns. In a large flow, what feeds `current` is known first. */
export function useCheck(name: string, { nodes, settings }: Design, links: Link[], current?: string) {
  const isLarge = Object.keys(nodes).length >= LARGE;
  const document = useMemo(() => documentOf({ nodes, settings, positions: {} }), [nodes, settings]);
  const whole = useAnswer(name, document, isLarge ? LONG_PAUSE : PAUSE);
  const focus = isLarge && !whole.isCurrent ? current : undefined;
  const above = useMemo(
    () => (focus ? partAbove({ nodes, settings }, links, focus) : null),
    [nodes, settings, links, focus],
  );
  const part = useAnswer(name, above, PAUSE);
  const found = useMemo(() => {
    const known = whole.data ?? NOTHING;
    if (!focus || !part.data || !part.nodes) return known;
    const elsewhere = known.faults.filter(({ node }) => !Object.hasOwn(part.nodes ?? {}, node ?? ""));
    return {
      ...known,
      faults: [...part.data.faults, ...elsewhere],
      columns: { ...known.columns, ...part.data.columns },
    };
  }, [whole.data, focus, part.data, part.nodes]);
  const faults = useMemo(() => withoutEchoes(found.faults), [found.faults]);
  return { ...found, faults, error: whole.error, isCurrent: whole.isCurrent };
}

/** A node and those that feed it. Its sample depends on no other. */
function upstream(nodes: Nodes, links: Link[], name: string): Nodes {
  const found = new Set([name]);
  for (const each of found) for (const link of links) if (link.target === each) found.add(link.source);
  return Object.fromEntries(Object.entries(nodes).filter(([each]) => found.has(each)));
}

const checkAgain = () =>
  Promise.all(
    [
      ["post", "/api/flows/{name}/check"],
      ["get", "/api/catalog/dataset"],
    ].map((queryKey) => queries.invalidateQueries({ queryKey })),
  );

/** Those nodes as a document, with what they may name of the flow's settings. */
export const partAbove = ({ nodes, settings }: Omit<Design, "positions">, links: Link[], name: string) => ({
  parameters: settings.parameters,
  partitions: settings.partitions,
  nodes: upstream(nodes, links, name),
});

export function useSample(name: string, part: { nodes: Nodes }, output: string, check: ReturnType<typeof useCheck>) {
  const can = useCan();
  const isBusy = useRef(false);
  const [rested, isLatest] = useRested(part, isBusy);
  const request = (fresh: boolean) => ({
    params: { path: { name }, query: { output, fresh } },
    body: can("editor") ? { document: rested } : {},
  });
  const query = api.useQuery("post", "/api/flows/{name}/sample", request(false), {
    ...COSTLY,
    gcTime: 10_000,
    placeholderData: (last) => last,
  });
  isBusy.current = query.isFetching;
  const reading = useAction({
    mutationFn: () => http.POST("/api/flows/{name}/sample", request(true)),
    onSettled: () =>
      Promise.all([queries.invalidateQueries({ queryKey: ["post", "/api/flows/{name}/sample"] }), checkAgain()]),
  });
  const isOdd =
    isLatest &&
    check.isCurrent &&
    !query.isFetching &&
    disagree(check, Object.keys(part.nodes), output, query.error ? undefined : query.data?.columns);
  useEffect(() => {
    if (isOdd) void checkAgain();
  }, [isOdd]);
  return { query, reading };
}
