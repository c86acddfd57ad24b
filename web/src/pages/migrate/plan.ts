import { useDebouncedValue } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { COSTLY, http, type Schemas } from "@/api/client";
import type { Order } from "./order";

export type Plan = Schemas["MigrationPlan"];

/** The dry run of an order. The last good plan stays, so that what led to a refusal can be undone in it. */
export function usePlan(order: Order) {
  const asked = JSON.stringify(order);
  const [settled] = useDebouncedValue(asked, 350);
  const isComplete = order.sources.length > 0 && order.to !== "";
  const request = (may_sketch: boolean, enabled: boolean) => ({
    ...COSTLY,
    queryKey: ["migration", settled, may_sketch],
    queryFn: async ({ signal }: { signal: AbortSignal }) =>
      (
        await http.POST("/api/migrations/plan", {
          params: { query: { may_sketch } },
          body: JSON.parse(settled),
          signal,
        })
      ).data,
    enabled: enabled && isComplete && settled === asked,
    gcTime: 0,
  });
  const first = useQuery(request(true, true));
  const whole = useQuery(request(false, first.data?.is_sketch === true));
  const answer = whole.data ?? first.data;
  const [last, setLast] = useState<{ answer: Plan; plan: Plan }>();
  if (answer && answer !== last?.answer) setLast({ answer, plan: filledIn(answer, last?.plan) });
  const isPending = isComplete && (settled !== asked || first.isFetching);
  return {
    isComplete,
    isPending,
    /** Whether the sources' columns are still to come. One need not wait for them to migrate. */
    isReading: whole.isFetching,
    plan: isComplete ? last?.plan : undefined,
    refusal: isComplete && !isPending ? (first.error ?? whole.error) : null,
    isReady: isComplete && !isPending && first.isSuccess,
  };
}

/** A sketch keeps the columns that were known, so that an open row stays open while the user sets its key. */
function filledIn(plan: Plan, earlier?: Plan): Plan {
  if (!plan.is_sketch || !earlier) return plan;
  const known = new Map(earlier.copies.map((copy) => [`${copy.source}\n${copy.target}`, copy.columns]));
  return {
    ...plan,
    copies: plan.copies.map((copy) => ({ ...copy, columns: known.get(`${copy.source}\n${copy.target}`) ?? [] })),
  };
}
