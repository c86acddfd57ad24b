import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { Compartment } from "@codemirror/state";
import { Decoration, EditorView, keymap, lineNumbers } from "@codemirror/view";
import { useEffect, useRef } from "react";
import classes from "./Mender.module.css";

interface FileEditorProps {
  label: string;
  text: string;
  /** From 1. */
  faultyLine?: number;
  onChange: (text: string) => void;
  onSave: () => void;
}

const FAULT = new Compartment();
const FAULTY = Decoration.line({ attributes: { "data-faulty": "" } });

/** Plain text with numbered lines. */
export default function FileEditor(props: FileEditorProps) {
  const { label, faultyLine } = props;
  const text = props.text.replace(/\r\n?/g, "\n");
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const latest = useRef(props);
  latest.current = { ...props, text };

  useEffect(() => {
    function save() {
      latest.current.onSave();
      return true;
    }
    const editor = new EditorView({
      parent: parent.current ?? undefined,
      doc: latest.current.text,
      extensions: [
        lineNumbers(),
        history(),
        keymap.of([{ key: "Mod-s", run: save }, ...defaultKeymap, ...historyKeymap]),
        FAULT.of([]),
        EditorView.contentAttributes.of({ "aria-label": label }),
        EditorView.updateListener.of(({ docChanged, state }) => {
          if (docChanged && state.doc.toString() !== latest.current.text) latest.current.onChange(state.doc.toString());
        }),
      ],
    });
    view.current = editor;
    return () => editor.destroy();
  }, [label]);

  useEffect(() => {
    const editor = view.current;
    if (!editor) return;
    if (editor.state.doc.toString() !== text)
      editor.dispatch({ changes: { from: 0, to: editor.state.doc.length, insert: text } });
    const { doc } = editor.state;
    const marks = faultyLine ? [FAULTY.range(doc.line(Math.min(faultyLine, doc.lines)).from)] : [];
    editor.dispatch({ effects: FAULT.reconfigure(EditorView.decorations.of(Decoration.set(marks))) });
  }, [text, faultyLine]);

  return <div ref={parent} className={classes.editor} />;
}
