/** What stands in the app for each of the server's remedies. One that is missing here is a type error. */

import type { Schemas } from "@/api/client";
import { linkTo, linkToLineage } from "@/shell/links";

type Control = string | { label: string; choices: Record<string, string> };

/** The migration form takes its labels from here. */
export const LABELS = {
  "migrate --to": "Target",
  "migrate --exclude": "Leave out",
  "migrate --name": "Sequence name",
  "migrate --target-name": "Target name",
  "migrate --as": "Format",
  "migrate --mode": "Mode",
  "migrate --key": "Keys",
  "migrate --cursor": "Cursors",
  "migrate --triggers": "The target's triggers",
  "migrate --changes": "Find changes",
  "migrate --follow": "Run whenever the log has moved",
  "migrate --ignore": "Make no version for",
  "migrate --structure": "Structure",
  "migrate --names": "New names",
  "migrate --mask": "Mask",
  "migrate --leave-out": "Rules to do without",
  "migrate --schedule": "Repeat",
  "migrate --timezone": "Time zone",
};

const choosing = (label: string, choices: Record<string, string>): Control => ({ label, choices });

/** Null for what only a terminal has. */
export const CONTROLS: Record<Schemas["Option"]["name"], Control | null> = {
  ...LABELS,
  "migrate --mode": choosing(LABELS["migrate --mode"], { merge: "Merge", mirror: "Mirror" }),
  "migrate --structure": choosing(LABELS["migrate --structure"], { tables: "Tables", all: "All" }),
  "migrate --triggers": choosing(LABELS["migrate --triggers"], { skip: "Skip" }),
  "migrate --changes": choosing(LABELS["migrate --changes"], { log: "In the source's log" }),
  "connect --password-env": null,
  "connect --read-only": "Read only",
  "diff --key": "Key",
  "download --exact": "Exact",
  "download --force": null,
  "download --visible-rows": "Only what is visible",
  "download -o": null,
  "flow preview --partition": null,
  "lineage --force": "Replace it",
  "lineage --overview": choosing("Overview", { internal: "Internal" }),
  "lineage --run": "Run",
  "lineage --save NAME": "Save",
  "preview --paths": null,
  "restore --to ADDRESS": "Address",
  "run --failed": "Retry failed",
  "run --force": "force",
  "run --full-refresh": "a full refresh",
  "run --missing": "Run what is due",
  "run --param": null,
  "run --partition": "Partitions",
  "serve --host": null,
  "serve --no-dagster": null,
  "serve --port": null,
  "upload --repair": "Repair untidy CSV files",
};

type Page = (words: string[]) => [name: string, link: string];

/** Null for what only a terminal has. */
export const PAGES: Record<Schemas["Command"]["name"], Page | null> = {
  ls: ([address = ""]) => ["the catalog", linkTo("catalog", address)],
  refresh: () => ["the catalog's Refresh button", "/catalog"],
  configure: () => ["its read settings in the catalog", "/catalog"],
  connect: () => ["an admin's Connections page", "/connections"],
  migrate: (words) => {
    const [flag, name = ""] = words.slice(-2);
    return flag === "--name"
      ? [`“Change the migration” in ${name}`, linkTo("sequences", name)]
      : ["Migrate", "/migrate"];
  },
  lineage: ([id = ""]) => ["its lineage", linkToLineage(id)],
  trash: () => ["the trash", "/trash"],
  check: null,
  init: null,
  run: null,
  serve: null,
  worker: null,
};
