import { IconAlertTriangle, IconChevronDown, IconChevronUp } from "@tabler/icons-react";
import { memo } from "react";
import { readable } from "@/api/address";
import { number } from "@/ui/format";
import { captionOf, iconOf } from "../looks";
import { select } from "../model/exploration";
import { SIDES, type Side } from "../model/graph";
import classes from "./Diagram.module.css";
import { type Card, HEAD, LINE } from "./scene";

export interface CardActions {
  toggleColumns: (id: string) => void;
  toggleSide: (id: string, side: Side) => void;
}

export type CardState = Pick<Card, "id" | "node" | "lines" | "unlisted"> & {
  /** Each of these is the card's id or those of its lines, one a line, so that an unchanged card is not drawn again. */
  lit: string;
  starts: string;
  selected?: string;
  isDimmed: boolean;
  isOpen: boolean;
  /** Whether Tab stops at it. Arrows lead to the others. */
  isCurrent: boolean;
  actions: CardActions;
  /** On each side, how many neighbours are folded. Zero if none is and some can be. */
} & Record<Side, number | undefined>;

export const CardView = memo((state: CardState) => {
  const { id, node, lines, unlisted, selected, isOpen, actions } = state;
  const Picture = iconOf(node);
  const [lit, starts] = [state.lit.split("\n"), state.starts.split("\n")];
  const tabIndex = state.isCurrent ? 0 : -1;
  const chooses = (own: string) => ({
    "data-place": own,
    "aria-pressed": selected === own,
    onClick: () => select(selected === own ? null : own),
  });
  return (
    <div
      role="group"
      aria-label={id}
      className={classes.card}
      data-kind={node.kind}
      data-start={state.starts !== "" || undefined}
      data-selected={selected === id || undefined}
      data-dimmed={state.isDimmed || undefined}
    >
      <div className={classes.head} style={{ height: HEAD }}>
        <button type="button" className={classes.title} title={readable(id)} tabIndex={tabIndex} {...chooses(id)}>
          {node.unresolved_parts ? (
            <IconAlertTriangle role="img" aria-label="Unresolved" data-unresolved />
          ) : (
            <Picture />
          )}
          <b className="clipped">{node.label}</b>
          <small className="clipped">{captionOf(node)}</small>
        </button>
        {(unlisted > 0 || isOpen) && (
          <button
            type="button"
            className={classes.opener}
            tabIndex={tabIndex}
            title={isOpen ? "Hide the columns" : "Show the columns"}
            aria-label={`Columns of ${node.label}`}
            aria-expanded={isOpen}
            onClick={() => actions.toggleColumns(id)}
          >
            {!isOpen && `${lines.length ? "+" : ""}${unlisted}`}
            {isOpen ? <IconChevronUp /> : <IconChevronDown />}
          </button>
        )}
      </div>
      {lines.length > 0 && (
        <div className={classes.lines}>
          {lines.map((line) => (
            <button
              key={line.id}
              type="button"
              tabIndex={-1}
              style={{ height: LINE }}
              title={line.name}
              aria-label={line.name}
              data-lit={lit.includes(line.id) || undefined}
              data-start={starts.includes(line.id) || undefined}
              {...chooses(line.id)}
            >
              <span className="clipped">{line.name}</span>
              <span className="clipped type">{line.type}</span>
            </button>
          ))}
        </div>
      )}
      {SIDES.map((side) => {
        const count = state[side];
        const label = `${count ? "Unfold" : "Fold"} ${side} of ${node.label}`;
        return (
          count !== undefined && (
            <button
              key={side}
              type="button"
              className={classes.fold}
              data-side={side}
              tabIndex={tabIndex}
              title={label}
              aria-label={label}
              aria-expanded={!count}
              onClick={() => actions.toggleSide(id, side)}
            >
              {count ? `+${number(count)}` : "−"}
            </button>
          )
        );
      })}
    </div>
  );
});
