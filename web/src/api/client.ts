import { QueryClient } from "@tanstack/react-query";
import createClient from "openapi-fetch";
import createHooks from "openapi-react-query";
import type { components, paths } from "./schema";
import { fetchSignedIn } from "./signedOut";

export type Schemas = components["schemas"];

export type Part = Schemas["Problem"]["error_parts"][number];
export type Remedy = Exclude<Part, string>;
/** A message of the server's, in its parts, or one of the app's own. */
export type Words = string | readonly Part[];

const NO_ANSWER: Words = ["tod does not answer. Is ", { kind: "command", name: "serve", arguments: [] }, " running?"];

export class ApiError extends Error {
  readonly status: number;
  readonly words: Words;

  constructor(status: number, body: string) {
    super(`The server answered ${status}.`);
    this.status = status;
    this.words = problemIn(body) ?? (status ? this.message : NO_ANSWER);
  }
}

function problemIn(body: string): Words | undefined {
  try {
    return (JSON.parse(body) as Schemas["Problem"]).error_parts;
  } catch {
    return undefined;
  }
}

/** Of what was thrown, or of an error that an answer holds. */
export function messageOf(error: unknown): Words {
  if (error instanceof ApiError) return error.words;
  return Array.isArray(error) ? error : error instanceof Error ? error.message : String(error);
}

/** Whether a save was refused because someone else saved first. */
export const isStale = (error: unknown) => error instanceof ApiError && error.status === 409;

export const isMissing = (error: unknown) => error instanceof ApiError && error.status === 404;

/** For actions. A failure is thrown as an `ApiError`. */
export const http = createClient<paths>({ fetch: fetchSignedIn });
http.use({
  onRequest({ params }) {
    // It would be read as part of the URL, and reach another route.
    const name = String(params.path?.name ?? "");
    if (/\/|^\.\.?$/.test(name)) throw new Error(`“Name” cannot be "${name}". Use letters, digits and _.`);
  },
  async onResponse({ response }) {
    if (!response.ok) throw new ApiError(response.status, await response.text());
  },
  onError: ({ error }) => (error instanceof TypeError ? new ApiError(0, "") : undefined),
});

/** For reading: `api.useQuery("get", "/api/trash")`. */
export const api = createHooks(http);

export const queries = new QueryClient({
  // A server on loopback answers whether or not the machine is online.
  defaultOptions: {
    queries: { retry: false, staleTime: 5000, networkMode: "always" },
    mutations: { networkMode: "always" },
  },
});

/** Read again what is on the screen. */
export function reread() {
  queries.removeQueries({ type: "inactive" });
  return queries.invalidateQueries();
}

/** The answer to a request that changes the project, once the screen shows the change. */
export async function change<T>(request: Promise<{ data?: T }>): Promise<T> {
  const { data } = await request;
  await reread();
  return data as T;
}

/** The parameters of a request about one address. */
export const at = (address: string) => ({ params: { query: { address } } });

/** For a query that is too costly to repeat whenever the window gets the focus. */
export const COSTLY = { refetchOnWindowFocus: false, refetchOnReconnect: false };
