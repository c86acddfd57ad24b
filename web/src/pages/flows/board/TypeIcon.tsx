import { lookOf } from "@/canvas/nodeLooks";
import classes from "./Board.module.css";

export function TypeIcon({ type }: { type: unknown }) {
  const [Picture, color] = lookOf(type);
  const style = {
    color: `var(--mantine-color-${color}-light-color)`,
    background: `var(--mantine-color-${color}-light)`,
  };
  return (
    <span className={classes.icon} style={style} aria-hidden>
      <Picture />
    </span>
  );
}
