import { Anchor } from "@mantine/core";
import { Fragment } from "react";
import { Link } from "wouter";
import { nameOf, readable } from "@/api/address";
import { linkToId } from "@/shell/links";

/** Addresses and `KIND:NAME`s, each a link if a page shows it. A short one is a dataset's name alone. */
export function References({ ids, isShort }: { ids: readonly string[]; isShort?: boolean }) {
  return ids.map((id, index) => {
    const [link, text] = [linkToId(id), isShort ? nameOf(id) : readable(id)];
    return (
      <Fragment key={id}>
        {index > 0 && ", "}
        {link ? (
          <Anchor component={Link} href={link} title={isShort ? readable(id) : undefined} inherit>
            {text.split(/(?<=\/)/).flatMap((part, at) => [part, <wbr key={at} />])}
          </Anchor>
        ) : (
          text
        )}
      </Fragment>
    );
  });
}
