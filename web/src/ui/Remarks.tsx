import { Text } from "@mantine/core";
import { Message } from "./Message";

/** An error and notices about one row of a table. */
export function Remarks({ error, notices }: { error: string | null; notices: readonly string[] }) {
  const remarks = [...(error ? [[error, "red"]] : []), ...notices.map((notice) => [notice, "yellow"])];
  return remarks.map(([text, color], index) => (
    <Text key={index} size="xs" lh="18px" c={`var(--mantine-color-${color}-light-color)`}>
      <Message text={text ?? ""} />
    </Text>
  ));
}
