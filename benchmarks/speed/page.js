// Stopwatches in the page. Times are Date.now(), which the scripted server's clock also gives.
() => {
  const panel = jupyterapp.shell.currentWidget;
  const bench = (window.bench = { longest: 0, pressed: 0, messages: [] });
  const noteTasks = (tasks) => (bench.longest = Math.max(bench.longest, ...tasks.map((task) => task.duration)));
  const tasks = new PerformanceObserver((list) => noteTasks(list.getEntries()));
  tasks.observe({ type: "longtask" });
  for (const type of ["keydown", "click"]) {
    addEventListener(type, (event) => (bench.pressed = Date.now() - (performance.now() - event.timeStamp)), true);
  }
  panel.sessionContext.iopubMessage.connect((_, { content: { data } }) => {
    if (data?.method === "custom") bench.messages.push([Date.now(), data.content.number]);
  });
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(Date.now()))));

  bench.addCell = (source) => {
    const { content } = panel;
    content.model.sharedModel.addCell({ cell_type: "code", source });
    content.deselectAll();
    content.activeCellIndex = content.widgets.length - 1;
    bench.cell = content.activeCell;
    return content.scrollToItem(content.activeCellIndex, "start").then(() => content.activate());
  };

  bench.run = async (source) => {
    await bench.addCell(source);
    await painted();
    noteTasks(tasks.takeRecords());
    bench.longest = 0;
    await jupyterapp.commands.execute("notebook:run-cell");
    await painted();
    noteTasks(tasks.takeRecords());
    const outputs = bench.cell.model.outputs.toJSON();
    const text = outputs.map((output) => output.text ?? output.data?.["text/plain"] ?? "").join("");
    return { text, errors: outputs.flatMap((output) => output.traceback ?? []), longest: bench.longest };
  };

  bench.clear = () => {
    const { sharedModel } = panel.content.model;
    sharedModel.deleteCellRange(1, sharedModel.cells.length);
  };

  // Notes when each match of `pattern` in the cell's output has first been painted.
  bench.watch = (pattern) => {
    const [seen, known, { node }] = [(bench.seen = {}), new Set(), bench.cell.outputArea];
    bench.observer?.disconnect();
    bench.observer = new MutationObserver(async () => {
      const text = node.querySelector(".mel-view")?.textContent ?? "";
      const fresh = [...new Set(text.match(new RegExp(pattern, "g")))].filter((found) => !known.has(found));
      fresh.forEach((found) => known.add(found));
      const time = fresh.length && (await painted());
      fresh.forEach((found) => (seen[found] = time));
    });
    bench.observer.observe(node, { subtree: true, childList: true, characterData: true });
  };
};
