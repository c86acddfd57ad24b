import { boundsOf } from "@/canvas/framing";
import { captionOf } from "../looks";
import { type Card, HEAD, levelOf, type Scene, type Wire } from "./scene";

const SVG = "http://www.w3.org/2000/svg";
const FONT = "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif";
const [INK, DIMMED, RULE, WIRE, ACCENT] = ["#1c2029", "#687080", "#cfd3dc", "#939bab", "#4263eb"];
const MARGIN = 28;
/** What browsers allow a canvas. */
const [MOST_SIDE, MOST_AREA] = [16_000, 16_000_000];

function add(parent: Element, tag: string, attributes: Record<string, string | number | undefined>): Element {
  const element = parent.appendChild(document.createElementNS(SVG, tag));
  for (const [name, value] of Object.entries(attributes))
    if (value !== undefined) element.setAttribute(name, `${value}`);
  return element;
}

/** Writes text, cut to fit. It is only ever a text node, so that no name becomes markup. */
function writer(svg: Element) {
  const ruler = document.createElement("canvas").getContext("2d");
  return (text: string, x: number, y: number, room: number, size: number, fill: string, weight = 400) => {
    if (ruler) ruler.font = `${weight} ${size}px ${FONT}`;
    const widthOf = (some: string) => ruler?.measureText(some).width ?? 0;
    // XML has no way to spell these.
    const letters = [...text.replace(/[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu, "\uFFFD")].slice(0, 200);
    let shown = letters.join("");
    while (widthOf(shown) > room && letters.pop()) shown = `${letters.join("")}…`;
    add(svg, "text", { x, y, fill, "font-size": size, "font-weight": weight }).textContent = shown;
    return widthOf(shown);
  };
}

function drawCard(svg: Element, write: ReturnType<typeof writer>, card: Card, marked: ReadonlySet<string>) {
  const { x, y, width, height, node, lines } = card;
  const rx = ["dataset", "term", "repository"].includes(node.kind) ? 8 : HEAD / 2;
  add(svg, "rect", { x, y, width, height, rx, fill: "#fff", stroke: marked.has(card.id) ? ACCENT : RULE });
  write(node.label, x + 14, y + 20, width - 26, 13, INK, 600);
  write(
    [captionOf(node), node.unresolved_parts && "unresolved"].filter(Boolean).join(" · "),
    x + 14,
    y + 35,
    width - 26,
    11,
    DIMMED,
  );
  if (lines.length) add(svg, "path", { d: `M${x} ${y + HEAD}h${width}`, stroke: RULE });
  for (const { id, name } of lines)
    write(name, x + 14, levelOf(card, id) + 4, width - 26, 12, marked.has(id) ? ACCENT : INK);
}

/** All that is unfolded, in the light theme, with its title and its legend. */
function drawing(title: string, scene: Scene, wires: Wire[], marked: ReadonlySet<string>) {
  const bounds = boundsOf([...scene.cards.values()]);
  const [x, y] = [bounds.x - MARGIN, bounds.y - MARGIN - 44];
  const [width, height] = [Math.max(bounds.width + 2 * MARGIN, 560), bounds.height + 2 * MARGIN + 88];
  const viewBox = `${x} ${y} ${width} ${height}`;
  const svg = add(document.createElement("div"), "svg", { width, height, viewBox, "font-family": FONT });
  const write = writer(svg);
  add(svg, "rect", { x, y, width, height, fill: "#f8f9fb" });
  write(title, bounds.x, y + MARGIN + 8, width - 2 * MARGIN, 15, INK, 600);
  const pen = (color: string, dashes?: string) => ({ stroke: color, fill: "none", "stroke-dasharray": dashes });
  const hasPath = wires.some((wire) => wire.isLit);
  for (const { stroke, line, arrow, isLit } of wires) {
    const color = stroke.colors?.[0] ?? (isLit ? ACCENT : WIRE);
    const group = add(svg, "g", { "stroke-width": 1.5, opacity: hasPath && !isLit ? 0.3 : undefined });
    add(group, "path", { d: line, ...pen(color, stroke.dashes) });
    add(group, "path", { d: arrow, fill: color });
  }
  for (const card of scene.cards.values()) drawCard(svg, write, card, marked);
  let left = bounds.x;
  for (const { label, colors, dashes } of new Set(wires.map((wire) => wire.stroke))) {
    add(svg, "path", { d: `M${left} ${y + height - 24}h22`, "stroke-width": 1.5, ...pen(colors?.[0] ?? WIRE, dashes) });
    left += 44 + write(label, left + 28, y + height - 20, 100, 11, DIMMED);
  }
  return { file: new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" }), width, height };
}

async function painted({ file, width, height }: ReturnType<typeof drawing>): Promise<Blob> {
  const scale = Math.min(2, MOST_SIDE / Math.max(width, height), Math.sqrt(MOST_AREA / width / height));
  const image = Object.assign(new Image(), { src: URL.createObjectURL(file) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  const canvas = new OffscreenCanvas(Math.round(width * scale), Math.round(height * scale));
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

export async function savePicture(format: "png" | "svg", ...subject: Parameters<typeof drawing>) {
  const drawn = drawing(...subject);
  const href = URL.createObjectURL(format === "svg" ? drawn.file : await painted(drawn));
  const download = `${subject[0].replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 80)}.${format}`;
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
