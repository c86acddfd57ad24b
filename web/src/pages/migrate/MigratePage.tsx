import { Box, Button, Loader, Text } from "@mantine/core";
import { IconAlertCircle, IconTransfer } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { navigate } from "wouter/use-browser-location";
import { http, messageOf, queries } from "@/api/client";
import { linkTo } from "@/shell/links";
import { counted } from "@/ui/format";
import { Heading } from "@/ui/page";
import { Empty, Failure, Loading, Notices } from "@/ui/states";
import { Copies } from "./Copies";
import { OrderForm } from "./OrderForm";
import { useOrder } from "./order";
import { usePlan } from "./plan";

export default function MigratePage() {
  const order = useOrder();
  const { plan, refusal, isComplete, isPending, isReading, isReady } = usePlan(order);
  const migrate = useMutation({
    async mutationFn(run: boolean) {
      const { data } = await http.POST("/api/migrations", { params: { query: { run } }, body: order });
      queries.removeQueries({ type: "inactive" });
      if (data) navigate(linkTo("sequences", data.name, data.run_id ? { run: data.run_id } : {}));
    },
  });
  const inForce = { ...plan?.remembered, ...order };
  const fault = refusal ?? migrate.error;
  const failing = plan?.copies.filter((copy) => copy.error).length ?? 0;
  const notices = [
    ...(plan?.remembered ? [`This is the migration ${plan.name}, which exists. Edits to its flows are kept.`] : []),
    ...(plan ? [...plan.changes, ...plan.notices] : []),
    ...(failing ? [`${counted(failing, "dataset")} would fail. The others would still be copied.`] : []),
  ];
  const submit = (label: string, run: boolean) => (
    <Button
      variant={run ? undefined : "default"}
      disabled={!isReady}
      loading={migrate.isPending && migrate.variables === run}
      onClick={() => migrate.isPending || migrate.mutate(run)}
    >
      {label}
    </Button>
  );
  return (
    <>
      <aside className="sidebar" style={{ width: 360 }}>
        <div className="scroll">
          <OrderForm order={inForce} plan={plan} />
        </div>
        <div className="bar foot" style={{ padding: "0 16px", gap: 8, justifyContent: "end" }}>
          {submit("Save without running", false)}
          {submit(plan ? `Migrate ${counted(plan.copies.length, "dataset")}` : "Migrate", true)}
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
          <Empty icon={IconAlertCircle} color="red" title="This cannot be migrated yet">
            {messageOf(refusal)}
          </Empty>
        ) : (
          <Loading label="Reading the sources' columns" />
        )}
      </div>
    </>
  );
}
