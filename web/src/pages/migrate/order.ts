import { navigate, useSearch } from "wouter/use-browser-location";
import type { Remedy, Schemas } from "@/api/client";

/** `of` names the migration that is being changed, so that another `name` renames it. */
export type Order = Schemas["Request"] & { of?: string };

/** What the server is asked. A rename is a request of its own. */
export const requestOf = ({ of, ...order }: Order): Schemas["Request"] => (of ? { ...order, name: of } : order);

const LISTS = ["sources", "exclude", "keys", "cursors", "leave_out", "ignore", "masks"];
const TEXTS = ["target_name", "schedule"];
const FIELDS: Partial<Record<Schemas["Option"]["name"], keyof Order>> = {
  "migrate --mode": "mode",
  "migrate --changes": "changes",
  "migrate --structure": "structure",
  "migrate --triggers": "triggers",
  "migrate --target-name": "target_name",
};

/** The form lives in the URL, so that a plan can be sent to someone. An empty item or text clears a remembered one. */
export function migrationLink(order: Partial<Order>): string {
  const pairs = Object.entries(order).flatMap(([key, value]) =>
    Array.isArray(value)
      ? (value.length ? value : [""]).map((each) => [key, each])
      : value || value === false || (value === "" && TEXTS.includes(key))
        ? [[key, String(value)]]
        : [],
  );
  return `/migrate?${new URLSearchParams(pairs)}`;
}

export function orderIn(search: string): Order {
  const parameters = new URLSearchParams(search);
  const given = [...parameters].map(([key, value]) => [key, LISTS.includes(key) ? parameters.getAll(key) : value]);
  const follow = parameters.has("follow") ? { follow: parameters.get("follow") === "true" } : {};
  return { to: "", ...Object.fromEntries(given), ...follow, sources: parameters.getAll("sources").filter(Boolean) };
}

export function editOrder(edits: Partial<Order>) {
  navigate(migrationLink({ ...orderIn(location.search), ...edits }), { replace: true });
}

export const useOrder = () => orderIn(useSearch());

/** A list of `TABLE=VALUE` in which one table has this value, or none. */
export const assigned = (list: string[], table: string, value: string | null) => [
  ...list.filter((each) => each && each.slice(0, each.lastIndexOf("=") + 1) !== `${table}=`),
  ...(value ? [`${table}=${value}`] : []),
];

/** Masks add to the remembered ones, so taking one away starts the list anew. */
export const remasked = (before: string[], after: string[]) =>
  before.every((each) => after.includes(each)) ? after : ["", ...after];

/** The pattern that matches this address and no other. */
export const exactly = (address: string) => address.replace(/[[*?]/g, "[$&]");

export const keepsInStep = (mode: Order["mode"]) => mode === "mirror" || mode === "history";

/** What another mode has no field for is taken back. */
export const withMode = (mode: Order["mode"]): Partial<Order> => ({
  mode,
  ...(keepsInStep(mode) ? { cursors: [] } : { changes: null, follow: undefined }),
  ...(mode === "history" ? {} : { ignore: [] }),
});

/** What a remedy would change, if it gives an option a value that it does not have. */
export function advised(order: Partial<Order>, remedy: Remedy): Partial<Order> | undefined {
  if (remedy.kind !== "option" || !remedy.value) return undefined;
  const { name, value } = remedy;
  if (name === "migrate --leave-out")
    return order.leave_out?.includes(value) ? undefined : { leave_out: [...(order.leave_out ?? []), value] };
  const key = FIELDS[name];
  if (!key || order[key] === value) return undefined;
  return key === "mode" ? withMode(value as Order["mode"]) : { [key]: value };
}
