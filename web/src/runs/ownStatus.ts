import type { RunState, RunSummary, RunTarget } from "./useRun";

/** A sequence's run also has the targets of its other steps. */
export function targetsOf({ run, targets }: RunState, name: string, flows = [name]) {
  const own = new Set(flows);
  return run.name === name
    ? targets
    : targets.filter(({ flow, dataset }) => own.has(flow ?? dataset.replace(/^flow:/, "")));
}

/** How a flow, or a sequence of `flows`, fared in a run, whatever became of the other steps. */
export function statusOf(state: RunState, name: string, flows = [name]): RunSummary["status"] | RunTarget["phase"] {
  const [{ run }, own] = [state, targetsOf(state, name, flows)];
  if (run.name === name || !own.length) return run.status;
  if (own.some(({ phase }) => phase === "failed")) return "failed";
  // A target that had nothing new to take is skipped without an error.
  if (own.every(({ phase, error_parts: error }) => phase === "ok" || (phase === "skipped" && !error)))
    return "succeeded";
  if (run.is_over) return run.status === "canceled" ? "canceled" : "skipped";
  return own.every(({ phase }) => phase === "pending") ? "pending" : run.status;
}
