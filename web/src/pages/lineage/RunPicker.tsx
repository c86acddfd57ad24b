import { NativeSelect } from "@mantine/core";
import { IconHistory } from "@tabler/icons-react";
import { api, type Schemas } from "@/api/client";
import { amend, isOfRun, type Question } from "./model/question";

function labelOf({ started, name, status }: Schemas["RunSummary"]): string {
  const when = new Date(started).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
  return [when, name, status !== "succeeded" && status].filter(Boolean).join(" · ");
}

/** Between the present and what an earlier run recorded. */
export function RunPicker({ question: { start, view, run } }: { question: Question }) {
  const params = { query: { start: start.split("#")[0] ?? "" } };
  const runs = api.useQuery("get", "/api/lineage/runs", { params }).data ?? [];
  if (!runs.length && !run) return null;
  const unlisted = run && !runs.some(({ id }) => id === run) ? [{ value: run, label: `Run ${run.slice(0, 8)}` }] : [];
  const past = [...runs.map((each) => ({ value: each.id, label: labelOf(each) })), ...unlisted];
  return (
    <NativeSelect
      w={run ? 290 : 150}
      aria-label="Run"
      leftSection={<IconHistory />}
      data={[
        { value: "", label: isOfRun(view) ? "Latest run" : "As it is now" },
        { group: "As a run recorded it", items: past },
      ]}
      value={run ?? ""}
      onChange={({ target }) => amend({ run: target.value || null })}
    />
  );
}
