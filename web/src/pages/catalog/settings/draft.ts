import { at, change, http, type Schemas } from "@/api/client";
import { isValues, type Values } from "@/forms/schema";
import { useAction } from "@/state/action";
import { saveDraft, useDraft } from "@/state/drafts";
import { tell } from "@/ui/tell";

type Settings = Schemas["DatasetSettings"];

const isBegun = (item: unknown) => !isValues(item) || Object.keys(item).length > 0;

/** Without the items of lists that were added and are still blank. */
export const filledIn = (layout: Values): Values =>
  Object.fromEntries(
    Object.entries(layout).map(([name, value]) => [name, Array.isArray(value) ? value.filter(isBegun) : value]),
  );

const ADDITIONS = ["overflow_field", "file_column", "sheet_column", "selection"];

/** The settings under which a file shows its own columns, as declared fields name them. */
export const withoutAdditions = (layout: Values): Values =>
  Object.fromEntries(Object.entries(layout).filter(([name]) => !ADDITIONS.includes(name)));

/** A dataset's read settings as they are being changed. A draft remembers the version that it started from. */
export function useSettingsDraft(address: string, saved: Settings) {
  const [draft, setDraft] = useDraft<Settings>("settings", address);
  const settings = draft ?? saved;
  const apply = useAction({
    async mutationFn(overwrite: boolean) {
      await saveDraft("settings", address, async () => {
        const base = overwrite ? (await http.GET("/api/settings", at(address))).data : settings;
        const body = { ...settings, ...base, layout: filledIn(settings.layout) };
        const { description, version } = await change(http.PUT("/api/settings", { ...at(address), body }));
        return { description, version };
      });
      tell("Read settings saved.");
    },
  });
  return {
    layout: settings.layout,
    isChanged: draft !== undefined,
    apply,
    set(layout: Values) {
      apply.reset();
      setDraft(JSON.stringify(layout) === JSON.stringify(saved.layout) ? undefined : { ...settings, layout });
    },
  };
}
