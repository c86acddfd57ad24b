import { Anchor, Badge, Breadcrumbs, Button, Text } from "@mantine/core";
import { IconDownload, IconSitemap, IconUpload } from "@tabler/icons-react";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { ancestorsOf } from "@/api/address";
import { api, at, COSTLY, type Schemas } from "@/api/client";
import { useCan, useLabel } from "@/api/session";
import { linkTo, linkToLineage } from "@/shell/links";
import { CommandMenu } from "@/ui/commands";
import { showDialog } from "@/ui/Dialog";
import { bytes, counted } from "@/ui/format";
import { Offering, readSettingsOf } from "@/ui/Message";
import { Heading, PageTabs } from "@/ui/page";
import { tellFailure } from "@/ui/tell";
import { ContainerContents } from "./Contents";
import { commandsFor, folderFor, isReadable } from "./commands";
import { DownloadDialog } from "./dialogs/DownloadDialog";
import { UploadDialog } from "./dialogs/UploadDialog";
import { Editor } from "./editing/Editor";
import { Information } from "./Information";
import { Preview } from "./Preview";
import { Quality } from "./quality/Quality";
import { ReadSettings } from "./settings/ReadSettings";
import { Statistics } from "./statistics/Statistics";

export type Dataset = Schemas["DatasetInformation"];

export function DatasetView({ dataset }: { dataset: Dataset }) {
  const { entry } = dataset;
  const { address } = entry;
  const can = useCan();
  const label = useLabel();
  const hasRows = can("reader", address) && isReadable(entry);
  const takesFiles = can("editor", address) && entry.is_container && folderFor(entry) !== undefined;
  const isEditable = can("editor", address) && dataset.format === "delimited" && !entry.read_only;
  const read = (view: ReactNode) => (
    <Offering offer={hasRows && entry.holds_files && readSettingsOf(address)}>{view}</Offering>
  );
  const contents = <ContainerContents address={address} takesFiles={takesFiles} />;
  return (
    <>
      <Heading
        title={label(address)}
        above={<Trail address={address} />}
        facts={<Summary dataset={dataset} />}
        about={dataset.description}
      >
        {takesFiles && (
          <Button leftSection={<IconUpload />} onClick={() => showDialog(UploadDialog, { folder: address })}>
            Upload
          </Button>
        )}
        <Button component={Link} href={linkToLineage(address)} variant="default" leftSection={<IconSitemap />}>
          Lineage
        </Button>
        {hasRows && !entry.is_container && (
          <Button
            variant="default"
            leftSection={<IconDownload />}
            onClick={() => showDialog(DownloadDialog, { entry })}
          >
            Download
          </Button>
        )}
        <CommandMenu label="More actions" commands={commandsFor([entry], can)} />
      </Heading>
      <PageTabs
        tabs={[
          entry.is_container && { name: "contents", label: "Contents", view: contents },
          hasRows && { name: "preview", label: "Preview", view: read(<Preview address={address} />) },
          hasRows &&
            entry.holds_files && { name: "settings", label: "Read settings", view: <ReadSettings address={address} /> },
          hasRows && { name: "statistics", label: "Statistics", view: read(<Statistics dataset={dataset} />) },
          can("reader") &&
            dataset.written_by.length > 0 &&
            !entry.is_container && { name: "quality", label: "Quality", view: <Quality address={address} /> },
          isEditable && { name: "edit", label: "Edit", view: <Editor address={address} /> },
          { name: "information", label: "Information", view: read(<Information dataset={dataset} />) },
          entry.opens && !entry.is_container && { name: "contents", label: "Sheets", view: contents },
        ]}
      />
    </>
  );
}

function Trail({ address }: { address: string }) {
  const label = useLabel();
  return (
    <Breadcrumbs separatorMargin={6} fz="xs">
      {["", ...ancestorsOf(address)].map((above) => (
        <Anchor key={above} component={Link} href={linkTo("catalog", above)} c="dimmed" size="xs">
          {label(above) || "Catalog"}
        </Anchor>
      ))}
    </Breadcrumbs>
  );
}

function Summary({ dataset: { entry, format, columns } }: { dataset: Dataset }) {
  const facts = [entry.size != null && bytes(entry.size), columns.length > 0 && counted(columns.length, "column")];
  return (
    <>
      <Badge flex="none">{format}</Badge>
      {entry.read_only && (
        <Badge color="gray" flex="none">
          read-only
        </Badge>
      )}
      <Text c="dimmed" size="xs" flex="none">
        {facts.filter(Boolean).join(" · ")}
        {isReadable(entry) && !entry.is_container && (
          <>
            {facts.some(Boolean) && " · "}
            <RowCount address={entry.address} />
          </>
        )}
      </Text>
    </>
  );
}

/** Counted only on request, as it may read the whole dataset. From then on the count is kept current. */
function RowCount({ address }: { address: string }) {
  const [isAsked, setAsked] = useState(false);
  const count = api.useQuery("get", "/api/catalog/count", at(address), { ...COSTLY, enabled: isAsked, gcTime: 0 });
  if (count.isFetching) return "Counting…";
  if (count.isSuccess) return counted(count.data.rows, "row");
  function ask() {
    setAsked(true);
    count.refetch({ throwOnError: true }).catch(tellFailure);
  }
  return (
    <Anchor component="button" inherit onClick={ask}>
      Count rows
    </Anchor>
  );
}
