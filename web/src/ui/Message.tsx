import { Anchor } from "@mantine/core";
import { createContext, type ReactNode, useContext } from "react";
import { Link } from "wouter";
import type { Remedy, Words } from "@/api/client";
import { linkTo } from "@/shell/links";
import { piecesOf } from "./wording";

/** How a page carries out a remedy, if it can: by a link, or by a click. */
export type Offer = (remedy: Remedy) => string | (() => void) | undefined;

const Offered = createContext<Offer>(() => undefined);

/** In the messages below it, each remedy that `offer` has an answer to is a link or a button. */
export function Offering({ offer, children }: { offer?: Offer | false; children: ReactNode }) {
  const outer = useContext(Offered);
  return <Offered value={offer ? (remedy) => offer(remedy) ?? outer(remedy) : outer}>{children}</Offered>;
}

export const readSettingsOf =
  (address: string): Offer =>
  (remedy) =>
    remedy.kind === "setting" && remedy.of === "layout" ? linkTo("catalog", address, { tab: "settings" }) : undefined;

const look = { inherit: true, c: "inherit", underline: "always" } as const;

/** An error or a notice. All of it is text, whatever it holds, and its links stay inside the app. */
export function Message({ text: words }: { text: Words }) {
  const offer = useContext(Offered);
  return (
    <span className="message">
      {piecesOf(words).map(({ text, isCode, link, remedy }, index) => {
        const way = (remedy && offer(remedy)) ?? link;
        if (!way) return isCode ? <code key={index}>{text}</code> : text;
        return typeof way === "string" ? (
          <Anchor key={index} component={Link} href={way} {...look}>
            {text}
          </Anchor>
        ) : (
          <Anchor key={index} component="button" type="button" onClick={way} {...look} fw={600}>
            {text}
          </Anchor>
        );
      })}
    </span>
  );
}
