import { Box, Button, Loader, Text } from "@mantine/core";
import { IconAlertCircle, IconTransfer } from "@tabler/icons-react";
import { useState } from "react";
import { navigate } from "wouter/use-browser-location";
import { http, messageOf, queries } from "@/api/client";
import { linkTo } from "@/shell/links";
import { useAction } from "@/state/action";
import { counted } from "@/ui/format";
import { type Offer, Offering } from "@/ui/Message";
import { renameDocument } from "@/ui/naming";
import { Heading } from "@/ui/page";
import { Empty, Failure, Loading, Notices } from "@/ui/states";
import { tell } from "@/ui/tell";
import { Copies } from "./Copies";
import { OrderForm } from "./OrderForm";
import { advised, editOrder, orderIn, requestOf, useOrder } from "./order";
import { usePlan } from "./plan";

export default function MigratePage() {
  const order = useOrder();
  const { plan, refusal, isComplete, isPending, isReading, isReady } = usePlan(requestOf(order));
  const [sent, setSent] = useState("");
  const renamed = order.of && order.name !== order.of ? order.name : undefined;
  const migrate = useAction({
    async mutationFn(run: boolean) {
      setSent(JSON.stringify(order));
      if (renamed) {
        const { notices_parts: notices } = await renameDocument("sequence", order.of as string, renamed);
        tell(`Renamed ${order.of} to ${renamed}.`, notices);
        editOrder({ of: renamed });
      }
      const asked = orderIn(location.search);
      setSent(JSON.stringify(asked));
      const { data } = await http.POST("/api/migrations", { params: { query: { run } }, body: requestOf(asked) });
      queries.removeQueries({ type: "inactive" });
      if (data) navigate(linkTo("sequences", data.name, data.run_id ? { run: data.run_id } : {}));
    },
  });
  const inForce = { ...plan?.remembered, ...order };
  const fault = refusal ?? (sent === JSON.stringify(order) ? migrate.error : null);
  const failing = plan?.copies.filter((copy) => copy.error_parts).length ?? 0;
  const notices = [
    ...(plan?.remembered ? [`This is the migration ${plan.name}, which exists. Edits to its flows are kept.`] : []),
    ...(renamed ? [`It is renamed to ${renamed}.`] : []),
    ...(plan ? [...plan.changes, ...plan.notices_parts] : []),
    ...(failing ? [`${counted(failing, "dataset")} would fail. The others would still be copied.`] : []),
  ];
  const offer: Offer = (remedy) => {
    const edits = advised(inForce, remedy);
    return edits && (() => editOrder(edits));
  };
  const submit = (label: string, run: boolean) => (
    <Button
      variant={run ? undefined : "default"}
      // Not while it plans, which leaving a field for this button may start.
      disabled={!order.to || Boolean(refusal)}
      loading={migrate.isPending && migrate.variables === run}
      onClick={() => migrate.mutate(run)}
    >
      {label}
    </Button>
  );
  return (
    <Offering offer={offer}>
      <aside className="sidebar" style={{ width: 360 }}>
        <div className="scroll">
          <OrderForm order={inForce} plan={plan} />
        </div>
        <div className="bar foot" style={{ padding: "0 16px", gap: 8, justifyContent: "end" }}>
          {submit("Save without running", false)}
          {submit(plan && !isPending ? `Migrate ${counted(plan.copies.length, "dataset")}` : "Migrate", true)}
        </div>
      </aside>
      <div className="column">
        <Heading
          title="Migrate"
          about="This is a dry run: nothing is written until you migrate. Every copy is then read back and compared."
        >
          {(isPending || isReading) && plan && (
            <>
              <Loader size={14} color="gray" />
              <Text c="dimmed" role="status">
                {isPending ? "Planning…" : "Reading the columns…"}
              </Text>
            </>
          )}
        </Heading>
        {!isComplete ? (
          <Empty icon={IconTransfer} title={order.sources.length ? "Choose a target" : "Choose what to copy"}>
            The plan then shows the name that each dataset gets, and the type of each column.
          </Empty>
        ) : plan ? (
          <>
            {fault ? (
              <Box px="md" py={6}>
                <Failure error={fault} />
              </Box>
            ) : (
              <Notices notices={notices} />
            )}
            <div className="column" style={{ opacity: isReady ? 1 : 0.55 }} aria-busy={isPending}>
              <Copies copies={plan.copies} order={inForce} />
            </div>
          </>
        ) : refusal ? (
          <Empty icon={IconAlertCircle} color="red" title="This cannot be migrated yet" message={messageOf(refusal)} />
        ) : (
          <Loading label="Reading the sources' columns" />
        )}
      </div>
    </Offering>
  );
}
