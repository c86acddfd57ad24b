import { Button, Group, Stack } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { messageOf, type Words } from "@/api/client";
import { Message } from "./Message";
import { joined } from "./wording";

const look = { withBorder: true, closeButtonProps: { "aria-label": "Dismiss" } };
const TIME_TO_UNDO = 10_000;

/** Say that something is done. Notices stay until they are dismissed, so that none goes unseen. */
export function tell(done: string, notices: readonly Words[] = []) {
  const text = <Message text={done} />;
  notifications.show(
    notices.length
      ? { ...look, title: text, message: <Message text={joined(notices)} />, color: "yellow", autoClose: false }
      : { ...look, message: text, color: "teal" },
  );
}

export function tellFailure(error: unknown) {
  notifications.show({ ...look, message: <Message text={messageOf(error)} />, color: "red", autoClose: false });
}

/** A warning with the one click that mends it. It stays until that is made, or it is dismissed. */
export function tellWithOffer(warning: Words, label: string, accept: () => Promise<unknown>) {
  function onClick() {
    notifications.hide(id);
    accept().catch(tellFailure);
  }
  const message = (
    <Stack gap="xs" align="flex-start">
      <Message text={warning} />
      <Button variant="light" size="compact-xs" onClick={onClick}>
        {label}
      </Button>
    </Stack>
  );
  const id = notifications.show({ ...look, message, color: "yellow", autoClose: false });
}

export function tellWithUndo(done: string, undo: () => Promise<unknown>) {
  function onClick() {
    notifications.hide(id);
    undo().catch(tellFailure);
  }
  const message = (
    <Group justify="space-between" wrap="nowrap">
      <Message text={done} />
      <Button variant="light" size="compact-xs" flex="none" onClick={onClick}>
        Undo
      </Button>
    </Group>
  );
  const id = notifications.show({ ...look, message, color: "teal", autoClose: TIME_TO_UNDO });
}
