import { piecesOf } from "./wording";

/** An error or a notice from the server. All of it is text, whatever it holds. */
export function Message({ text }: { text: string }) {
  return (
    <span className="message">
      {piecesOf(text).map((piece, index) => (piece.isCode ? <code key={index}>{piece.text}</code> : piece.text))}
    </span>
  );
}
