import { type ComponentType, lazy } from "react";
import { http } from "./client";

/** A view whose code is fetched when first shown. That needs a session, and a browser does not try it twice. */
export const bundled = <Props>(load: () => Promise<{ default: ComponentType<Props> }>) =>
  lazy(() => http.GET("/api/session").then(load));
