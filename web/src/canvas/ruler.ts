const ruler = new OffscreenCanvas(1, 1).getContext("2d");

/** In the app's font, with a little to spare, as a page rounds its letters' widths. */
export function widthOf(text: string, size: number, weight = 400): number {
  if (!ruler) return text.length * size * 0.6;
  ruler.font = `${weight} ${size}px 'Inter Variable', system-ui, sans-serif`;
  return Math.ceil(ruler.measureText(text).width * 1.02) + 1;
}
