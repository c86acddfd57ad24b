import type { RunState, RunSummary, RunTarget } from "./useRun";

/** A sequence's run also has the targets of its other steps. */
export const targetsOf = ({ run, targets }: RunState, flow: string) =>
  run.name === flow ? targets : targets.filter((target) => target.flow === flow || target.dataset === `flow:${flow}`);

/** How one flow fared in a run, whatever became of the other steps. */
export function statusOf(state: RunState, flow: string): RunSummary["status"] | RunTarget["phase"] {
  const [{ run }, own] = [state, targetsOf(state, flow)];
  if (run.name === flow || !own.length) return run.status;
  if (own.some(({ phase }) => phase === "failed")) return "failed";
  // A target that had nothing new to take is skipped without an error.
  if (own.every(({ phase, error }) => phase === "ok" || (phase === "skipped" && !error))) return "succeeded";
  if (run.is_over) return run.status === "canceled" ? "canceled" : "skipped";
  return own.every(({ phase }) => phase === "pending") ? "pending" : run.status;
}
