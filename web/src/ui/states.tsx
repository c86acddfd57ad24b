import { Alert, Anchor, Box, Button, Center, Group, Loader, Stack, Text, ThemeIcon } from "@mantine/core";
import { useDisclosure, useElementSize } from "@mantine/hooks";
import { type Icon, IconAlertCircle, IconInfoCircle } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { messageOf, type Words } from "@/api/client";
import { Message } from "./Message";

export function Loading({ label = "Loading" }: { label?: string }) {
  return (
    <Center flex={1} p="xl" role="status">
      <Loader size={16} color="gray" />
      <Text c="dimmed" ml="xs">
        {label}…
      </Text>
    </Center>
  );
}

interface EmptyProps {
  icon: Icon;
  title: string;
  color?: string;
  action?: ReactNode;
  message?: Words | false | null;
  children?: ReactNode;
}

export function Empty({ icon: Picture, title, color = "gray", action, message, children }: EmptyProps) {
  return (
    <Stack flex={1} align="center" justify="center" gap={6} p="xl" role={color === "red" ? "alert" : undefined}>
      <ThemeIcon variant="light" color={color} size={40} radius="xl" mb={4}>
        <Picture style={{ width: 20, height: 20 }} />
      </ThemeIcon>
      <Text fw={600} size="lg">
        {title}
      </Text>
      <Text c="dimmed" ta="center" maw={520} mb={6} style={{ overflowWrap: "anywhere", textWrap: "balance" }}>
        {message ? <Message text={message} /> : children}
      </Text>
      {action}
    </Stack>
  );
}

interface LoadedProps<T> {
  query: { data: T | undefined; error: unknown; refetch: () => unknown };
  label?: string;
  children: (data: T) => ReactNode;
}

/** A query's result, or in its place the wait or the error. A failed refetch leaves work in progress standing. */
export function Loaded<T>({ query, label, children }: LoadedProps<T>) {
  if (query.data !== undefined) return children(query.data);
  if (!query.error) return <Loading label={label} />;
  const again = (
    <Button variant="default" onClick={() => query.refetch()}>
      Try again
    </Button>
  );
  return (
    <Empty
      icon={IconAlertCircle}
      color="red"
      title="This could not be read"
      action={again}
      message={messageOf(query.error)}
    />
  );
}

/** For rows and figures, which a failed refetch shows to be out of date. */
export const current = <T,>(query: LoadedProps<T>["query"]) => (query.error ? { ...query, data: undefined } : query);

/** Why an action failed, beside the form that asked for it. */
export function Failure({ error, children }: { error: unknown; children?: ReactNode }) {
  if (!error) return null;
  return (
    <Alert color="red" p="xs" flex="none" icon={<IconAlertCircle />}>
      <Stack gap={6} align="start" style={{ overflowWrap: "anywhere" }}>
        <Message text={messageOf(error)} />
        {children}
      </Stack>
    </Alert>
  );
}

export function Notices({ notices }: { notices: readonly Words[] }) {
  return notices.length > 0 && <SomeNotices notices={notices} />;
}

/** They leave room for what they are about, until all are asked for. */
function SomeNotices({ notices }: { notices: readonly Words[] }) {
  const [frame, whole] = [useElementSize(), useElementSize()];
  const [showsAll, { toggle }] = useDisclosure();
  return (
    <Alert color="yellow" role="status" radius={0} px="md" py={7} flex="none" icon={<IconInfoCircle />}>
      <Group wrap="nowrap" align="start" gap="xs">
        <Box
          ref={frame.ref}
          className="scroll"
          mah={showsAll ? "min(100cqh - 60px, 50vh)" : "var(--notices-height, 100px)"}
        >
          <div ref={whole.ref}>
            {notices.map((notice, index) => (
              <Text key={index} size="xs" lh="20px">
                <Message text={notice} />
              </Text>
            ))}
          </div>
        </Box>
        {(showsAll || whole.height > frame.height + 1) && (
          <Anchor component="button" type="button" size="xs" lh="20px" flex="none" onClick={toggle}>
            {showsAll ? "Show less" : "Show more"}
          </Anchor>
        )}
      </Group>
    </Alert>
  );
}
