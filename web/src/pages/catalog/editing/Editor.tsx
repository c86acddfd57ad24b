import { Button, Divider, Text } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { IconArrowBackUp, IconArrowForwardUp, IconChevronLeft, IconChevronRight, IconPlus } from "@tabler/icons-react";
import { useMemo, useRef } from "react";
import { flushSync } from "react-dom";
import { api, at, COSTLY, http, isStale, reread, type Schemas } from "@/api/client";
import { Grid, type GridHandle } from "@/grid/Grid";
import { useParameter } from "@/shell/links";
import { useAction } from "@/state/action";
import { useHistory } from "@/state/history";
import { useIsTyping } from "@/state/typing";
import { number } from "@/ui/format";
import { IconButton } from "@/ui/IconButton";
import { Failure, Loaded } from "@/ui/states";
import { tell, tellFailure } from "@/ui/tell";
import { askForColumn, cellCommands } from "./commands";
import { addRow, type Edits, edited, noEdits, pasted, requestOf, setCell } from "./edits";

const CHANGED_MEANWHILE =
  "Someone has changed this file since you began, so your edits are not saved. " +
  "They are shown on the new version, by row number. Check that each is still on the right row.";

export function Editor({ address }: { address: string }) {
  const [parameter, setParameter] = useParameter("page");
  const page = Math.max(Math.floor(Number(parameter)) || 1, 1);
  const cells = api.useQuery("get", "/api/data/cells", { params: { query: { address, page } } }, COSTLY);
  return (
    <Loaded query={cells} label="Reading the file">
      {(found) => <Sheet address={address} page={found} turn={(step) => setParameter(String(page + step))} />}
    </Loaded>
  );
}

function Sheet({ address, page, turn }: { address: string; page: Schemas["Cells"]; turn: (step: number) => void }) {
  const history = useHistory(
    "edits",
    address,
    useMemo(() => noEdits(page.version), [page.version]),
  );
  const edits = history.value;
  const view = useMemo(() => edited(page, edits), [page, edits]);
  const columns = useMemo(() => view.columns.map(({ name }) => ({ name })), [view]);
  const grid = useRef<GridHandle>(null);
  const isOutdated = edits.version !== page.version;
  const save = useAction({
    async mutationFn() {
      const body = { edits: requestOf(edits), version: edits.version };
      const { data } = await http.PATCH("/api/data/cells", { ...at(address), body });
      await reread();
      history.discard();
      tell("Saved. The old version is in the trash.", data?.notices_parts);
    },
    onError: (error) => isStale(error) && reread(),
  });
  // What is typed during a save would be lost with the saved edits.
  const change = (next: Edits) => save.isPending || history.change(next);
  const sheet = { view, edits, change };
  const canSave = (useIsTyping() || history.canUndo) && !isOutdated && !save.isPending;
  useHotkeys([
    ["mod+Z", history.undo],
    ["mod+shift+Z", history.redo],
    ["mod+Y", history.redo],
  ]);
  useHotkeys([["mod+S", () => canSave && !document.querySelector("[aria-modal=true]") && save.mutate()]], []);

  function appendRow() {
    flushSync(() => change(addRow(edits, view.end)));
    grid.current?.visit({ row: Infinity, column: 0 });
  }

  return (
    <div className="column" style={{ opacity: save.isPending ? 0.6 : 1 }}>
      <div className="bar">
        <IconButton label="Undo" icon={IconArrowBackUp} disabled={!history.canUndo} onClick={history.undo} />
        <IconButton label="Redo" icon={IconArrowForwardUp} disabled={!history.canRedo} onClick={history.redo} />
        <Divider orientation="vertical" my={12} />
        <Button
          variant="default"
          aria-label="Add a row"
          leftSection={<IconPlus />}
          disabled={page.more}
          onClick={appendRow}
        >
          Row
        </Button>
        <Button
          variant="default"
          aria-label="Add a column"
          leftSection={<IconPlus />}
          onClick={() => askForColumn(sheet)}
        >
          Column
        </Button>
        <Text size="xs" c="dimmed" flex={1} lh={1.2} lineClamp={2}>
          Cells show the file's own text. Type to change one, or right-click for more.
        </Text>
        {(page.more || page.first > 1) && (
          <>
            <IconButton
              label="Earlier rows"
              icon={IconChevronLeft}
              disabled={page.first === 1}
              onClick={() => turn(-1)}
            />
            <IconButton label="Later rows" icon={IconChevronRight} disabled={!page.more} onClick={() => turn(1)} />
          </>
        )}
        <Button
          variant="default"
          disabled={!history.canUndo}
          onClick={() => {
            history.discard();
            save.reset();
          }}
        >
          Discard
        </Button>
        <Button disabled={!canSave} loading={save.isPending} onClick={() => save.mutate()}>
          Save
        </Button>
      </div>
      {isOutdated && !save.isPending ? (
        <Failure error={CHANGED_MEANWHILE}>
          <Button variant="default" size="compact-xs" onClick={() => change({ ...edits, version: page.version })}>
            Keep my edits on this version
          </Button>
        </Failure>
      ) : (
        <Failure error={!isStale(save.error) && save.error} />
      )}
      <Grid
        ref={grid}
        label="Cells"
        columns={columns}
        rows={view.rows}
        summary={
          page.rows.length
            ? `Rows ${number(page.first)} to ${number(view.end - 1)}${page.more ? ", and more" : ""}`
            : "No rows yet"
        }
        rowLabel={(row) => ((view.keys[row] ?? 0) > 0 ? view.keys[row] : "new")}
        isChanged={({ row, column }) => Boolean(edits.cells[view.keys[row] ?? 0]?.has(view.columns[column]?.key ?? ""))}
        commands={(place) => cellCommands(sheet, place)}
        onPaste={(place, cells) => {
          try {
            change(pasted(page, edits, place, cells));
          } catch (error) {
            tellFailure(error);
          }
        }}
        onEdit={({ row, column }, text) =>
          change(setCell(edits, view.keys[row] ?? 0, view.columns[column]?.key ?? "", text))
        }
      />
    </div>
  );
}
