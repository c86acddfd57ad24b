import { Textarea } from "@mantine/core";
import { useState } from "react";
import { readable } from "@/api/address";
import { api, at, COSTLY, change, http } from "@/api/client";
import { type Closable, Dialog } from "@/ui/Dialog";
import { Overwrite } from "@/ui/Overwrite";
import { Failure } from "@/ui/states";
import { tellFailure } from "@/ui/tell";

export function DescriptionDialog({ address, onClose }: Closable & { address: string }) {
  const {
    data: saved,
    error,
    refetch,
  } = api.useQuery("get", "/api/settings", at(address), { ...COSTLY, staleTime: 0 });
  const [typed, setTyped] = useState<string>();
  const description = typed ?? saved?.description ?? "";
  const save = async (over = saved) =>
    over && change(http.PUT("/api/settings", { ...at(address), body: { ...over, description } }));
  const overwrite = () =>
    refetch()
      .then(({ data }) => save(data))
      .then(onClose, tellFailure);
  return (
    <Dialog
      title={`Describe ${readable(address)}`}
      verb="Save"
      disabled={!saved}
      submit={() => save()}
      remedy={(failure) => <Overwrite error={failure} onClick={overwrite} />}
      onClose={onClose}
    >
      <Textarea
        label="Description"
        data-autofocus
        rows={4}
        value={description}
        onChange={({ target }) => setTyped(target.value)}
      />
      <Failure error={error} />
    </Dialog>
  );
}
