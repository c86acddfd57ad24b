import { Text } from "@mantine/core";
import type { Words } from "@/api/client";
import { Message } from "./Message";

/** An error and notices about one row of a table. */
export function Remarks({ error, notices }: { error: Words | null; notices: readonly Words[] }) {
  const remarks = [
    ...(error ? [{ text: error, color: "red" }] : []),
    ...notices.map((text) => ({ text, color: "yellow" })),
  ];
  return remarks.map(({ text, color }, index) => (
    <Text key={index} size="xs" lh="18px" c={`var(--mantine-color-${color}-light-color)`}>
      <Message text={text} />
    </Text>
  ));
}
