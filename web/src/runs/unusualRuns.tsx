import { List, Text } from "@mantine/core";
import { IconBolt, IconRefresh } from "@tabler/icons-react";
import type { Command } from "@/ui/commands";
import { Dialog, showDialog } from "@/ui/Dialog";
import type { Offer } from "@/ui/Message";
import { isOption } from "@/ui/wording";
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

export const forced = (name: string, start: (options: RunOptions) => void): Command => ({
  label: "Run with force",
  icon: IconBolt,
  run: () =>
    showDialog(Dialog, {
      title: `Force a run of ${name}?`,
      verb: "Run",
      submit: async () => start({ force: true }),
      children: (
        <>
          <Text>Every value is still verified, but this run will:</Text>
          <List size="sm">
            <List.Item>append rows that it has appended before,</List.Item>
            <List.Item>write any number of rows, whatever a sink's maximum change,</List.Item>
            <List.Item>trust that the rows already in a masked target are masked.</List.Item>
          </List>
        </>
      ),
    }),
});

/** The runs that a message may advise. Each asks first, as from the menu. */
export const runsOffered =
  (name: string, start: (options: RunOptions) => void): Offer =>
  (remedy) => {
    if (isOption(remedy, "run --force")) return forced(name, start).run;
    if (isOption(remedy, "run --full-refresh")) return fullRefresh(name, start).run;
    return isOption(remedy, "run --missing") ? () => start({ only_missing: true }) : undefined;
  };
