import type { ComponentType } from "react";
import { bundled } from "@/api/bundle";
import type { Role } from "@/api/session";

export interface Page {
  path: string;
  /** Its name in the header, if it is listed there. */
  title?: string;
  /** Whether it is listed under More. */
  isRare?: boolean;
  role: Role;
  view: ComponentType;
}

/** Each page is a bundle of its own, and takes every URL under its path. */
export const PAGES: Page[] = [
  { path: "/home", title: "Home", role: "viewer", view: bundled(() => import("@/pages/home/HomePage")) },
  { path: "/catalog", title: "Catalog", role: "viewer", view: bundled(() => import("@/pages/catalog/CatalogPage")) },
  { path: "/flows", title: "Flows", role: "viewer", view: bundled(() => import("@/pages/flows/FlowsPage")) },
  {
    path: "/sequences",
    title: "Sequences",
    role: "viewer",
    view: bundled(() => import("@/pages/sequences/SequencesPage")),
  },
  { path: "/migrate", role: "editor", view: bundled(() => import("@/pages/migrate/MigratePage")) },
  { path: "/compare", role: "reader", view: bundled(() => import("@/pages/compare/ComparePage")) },
  { path: "/lineage", title: "Lineage", role: "viewer", view: bundled(() => import("@/pages/lineage/LineagePage")) },
  {
    path: "/glossary",
    title: "Glossary",
    isRare: true,
    role: "viewer",
    view: bundled(() => import("@/pages/glossary/GlossaryPage")),
  },
  {
    path: "/repositories",
    title: "Repositories",
    isRare: true,
    role: "viewer",
    view: bundled(() => import("@/pages/repositories/RepositoriesPage")),
  },
  {
    path: "/connections",
    title: "Connections",
    isRare: true,
    role: "admin",
    view: bundled(() => import("@/pages/connections/ConnectionsPage")),
  },
  {
    path: "/trash",
    title: "Trash",
    isRare: true,
    role: "editor",
    view: bundled(() => import("@/pages/trash/TrashPage")),
  },
  {
    path: "/accounts",
    title: "Accounts",
    isRare: true,
    role: "admin",
    view: bundled(() => import("@/pages/accounts/AccountsPage")),
  },
  {
    path: "/audit",
    title: "Audit log",
    isRare: true,
    role: "admin",
    view: bundled(() => import("@/pages/accounts/AuditPage")),
  },
];
