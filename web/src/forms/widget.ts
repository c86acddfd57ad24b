import { createContext, type ReactNode } from "react";
import type { JsonSchema } from "./schema";

export interface WidgetProps {
  /** Names joined by dots, with `*` for an item of a list or a map: `fields.*.type`. */
  path: string;
  id?: string;
  label: string;
  schema: JsonSchema;
  /** Undefined while it is not set. */
  value: unknown;
  /** What applies while it is not set: the detected value, or else the default. */
  fallback?: unknown;
  onChange: (value: unknown) => void;
}

/**
 * Replacements for the usual control: by path, or by the schema's hint, as `@column` or for a list `@column[]`.
 * Each is called as a function, so it may be written inline.
 */
export type Widgets = Record<string, (props: WidgetProps) => ReactNode>;

export const FormContext = createContext<{ root: JsonSchema; widgets: Widgets; dense: boolean }>({
  root: {},
  widgets: {},
  dense: false,
});

/** A value in words, where it would otherwise not be seen. */
export function spelled(value: unknown): string {
  if (value == null) return "";
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value === "object") return JSON.stringify(value);
  return value === "" ? "(none)" : value === " " ? "(space)" : String(value);
}

/** Selects whatever takes a value, the SQL editor too. */
export const CONTROLS = "input:not([type=hidden]), select, textarea, .cm-content";
