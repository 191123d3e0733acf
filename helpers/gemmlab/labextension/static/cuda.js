// A JupyterLab extension: CUDA cells and files are coloured, indented and commented as C++.
// There is nothing to build. JupyterLab calls `init` with its own packages, and then `get`.
(() => {
  const CPP = "text/x-c++src";
  const CUDA_CELL = /^\s*%%(cuda|attempt)\b/;
  // JupyterLab would break a long message anywhere, even inside a number.
  const WRAP_AT_SPACES = ".jp-OutputArea-output.jp-RenderedText pre { word-break: break-word; }";
  let packages;

  async function shared(name) {
    const [version] = Object.values(packages[name]);
    return (await version.get())();
  }

  async function plugin() {
    const { INotebookTracker } = await shared("@jupyterlab/notebook");
    const { IEditorLanguageRegistry } = await shared("@jupyterlab/codemirror");
    const { Compartment } = await shared("@codemirror/state");
    const { lineNumbers } = await shared("@codemirror/view");
    // Errors name lines, so a CUDA cell shows their numbers whatever the notebook's settings.
    const gutter = new Compartment();
    const numbers = lineNumbers();

    function showNumbers(editor, isShown) {
      if (!gutter.get(editor.state)) editor.injectExtension(gutter.of([]));
      if ((gutter.get(editor.state) === numbers) !== isShown) {
        editor.editor.dispatch({ effects: gutter.reconfigure(isShown ? numbers : []) });
      }
    }

    function follow(cell, notebook, languages) {
      let wasCuda = false;
      const update = () => {
        if (cell.isDisposed) return;
        const isCuda = CUDA_CELL.test(cell.model.sharedModel.getSource());
        if (!isCuda && !wasCuda) return;
        wasCuda = isCuda;
        cell.model.mimeType = isCuda ? CPP : notebook.codeMimetype;
        if (cell.editor) showNumbers(cell.editor, isCuda);
      };
      // Languages load in the background, and the last to arrive wins. So Python goes first.
      const soon = () => languages.getLanguage(notebook.codeMimetype).finally(update);
      cell.model.contentChanged.connect(soon, cell);
      cell.model.mimeTypeChanged.connect(soon, cell); // each new kernel sets it back to Python
      cell.ready.then(soon); // a cell has no editor until it is scrolled to
      soon();
    }

    function watch(notebook, languages) {
      const followed = new WeakSet();
      const scan = () => {
        for (const cell of notebook.widgets) {
          if (cell.model?.type === "code" && !followed.has(cell)) {
            followed.add(cell);
            follow(cell, notebook, languages);
          }
        }
      };
      notebook.modelContentChanged.connect(() => queueMicrotask(scan));
      scan();
    }

    return {
      id: "gemmlab-cuda:plugin",
      autoStart: true,
      requires: [INotebookTracker, IEditorLanguageRegistry],
      activate(app, notebooks, languages) {
        languages.findByMIME(CPP).extensions.push("cu", "cuh");
        const style = document.head.appendChild(document.createElement("style"));
        style.textContent = WRAP_AT_SPACES;
        notebooks.forEach((panel) => watch(panel.content, languages));
        notebooks.widgetAdded.connect((_, panel) => watch(panel.content, languages));
      },
    };
  }

  (window._JUPYTERLAB ??= {})["gemmlab-cuda"] = {
    init(scope) {
      packages = scope;
    },
    async get() {
      const made = await plugin();
      return () => ({ __esModule: true, default: made });
    },
  };
})();
