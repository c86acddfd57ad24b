import { Text } from "@mantine/core";
import { IconRefresh } from "@tabler/icons-react";
import type { Command } from "@/ui/commands";
import { Dialog, showDialog } from "@/ui/Dialog";
import type { RunOptions } from "./useRun";

export const fullRefresh = (name: string, start: (options: RunOptions) => void): Command => ({
  label: "Run with a full refresh",
  icon: IconRefresh,
  run: () =>
    showDialog(Dialog, {
      title: `Refresh ${name} fully?`,
      verb: "Run",
      submit: async () => start({ full_refresh: true }),
      children: (
        <Text>Each target that has a cursor gets all of its source's rows, and loses those that the source lacks.</Text>
      ),
    }),
});
