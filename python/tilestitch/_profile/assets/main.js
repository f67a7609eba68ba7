// Builds the page, and keeps its parts in step.

const MOST_LISTED = 6;
const timeline = new Timeline("timeline");
const graphView = new GraphView("graph");

function redraw() {
  timeline.draw();
  graphView.draw();
}

/** The tables are made for any terminal, in ASCII. */
const withMicro = (text) => text.replace(/(?<=\d) us\b/, " µs");

function tableSection({ title, note, columns, numeric, rows, shares }) {
  const isCode = (column) => ["Source", "Lines"].includes(columns[column]);
  const byLine = columns[0] === "Line";
  const cells = (tag, texts, bar) => {
    const made = texts.map((text, column) => {
      const className = numeric.includes(column) ? "number" : isCode(column) ? "code" : "";
      const shown = numeric.includes(column) ? withMicro(text) : text;
      return element(tag, { className: tag === "th" && isCode(column) ? "" : className }, shown);
    });
    if (shares.length) made.splice(3, 0, element(tag, { className: "share" }, bar));
    return made;
  };
  const body = element("tbody");
  rows.forEach((row, position) => {
    const colour = byLine ? colourOf(row[0]) : "var(--accent)";
    const bar = element("div");
    Object.assign(bar.style, { width: `${shares[position] * 100}%`, background: colour });
    const made = cells("td", row, bar);
    if (byLine) made[0].prepend(swatch(colour));
    body.append(element("tr", {}, ...made));
  });
  const head = element("thead", {}, element("tr", {}, ...cells("th", columns, "")));
  return element(
    "section",
    { className: columns.length > 4 ? "wide" : "" },
    element("h2", {}, title),
    element("p", { className: "note" }, withMicro(note)),
    element("div", { className: "scroll" }, element("table", {}, head, body)),
  );
}

/** The producers that ended last come first, and the consumers that began first. */
function neighbourList(title, task, end) {
  const { begin, time } = state.call;
  const rank = ({ other }) => (end ? begin[other] : -begin[other] - time[other]);
  const all = neighbours(task, end).sort((a, b) => rank(a) - rank(b));
  const buttons = all.slice(0, MOST_LISTED).map(({ other, reason, buffer, box }) =>
    element(
      "button",
      { onclick: () => selectTask(other) },
      swatch(colourOf(gridOf(other).line)),
      `${gridOf(other).line} `,
      element("span", { className: "note" }, `${reason} `),
      element("code", {}, buffer + box),
    ),
  );
  const heading = `${title} ${counted(all.length, "task")}`;
  return element("div", {}, element("h3", {}, heading), ...buttons);
}

function selectTask(task) {
  state.task = task;
  byId("details").hidden = task === null;
  if (task !== null) {
    byId("details").replaceChildren(
      element("div", {}, ...describeTask(task)),
      neighbourList("Waited for", task, 0),
      neighbourList("Held up", task, 1),
    );
    timeline.reveal(task);
    graphView.reveal(task);
  }
  redraw();
}

function showLegend() {
  const present = new Set(Object.values(state.graph.grids).map((grid) => grid.line));
  const buttons = [...lineColours].filter(([line]) => present.has(line)).map(([line, colour]) => {
    const title = sourceOf.get(line) ?? "";
    const button = element("button", { title, ariaPressed: "false" }, swatch(colour), line);
    button.onclick = () => {
      state.line = state.line === line ? null : line;
      for (const other of buttons) other.ariaPressed = other === button && state.line !== null;
      redraw();
    };
    return button;
  });
  byId("lines").replaceChildren(...buttons);
}

function markCriticalPath() {
  state.critical = byId("critical").checked ? new Set(state.call.critical) : null;
}

function showCall() {
  const call = data.calls[byId("call").selectedIndex];
  const graph = data.graphs[call.graph];
  graph.into = graph.grid.map(() => []);
  graph.outOf = graph.grid.map(() => []);
  for (const edge of graph.edges) {
    graph.outOf[edge[0]].push(edge);
    graph.into[edge[1]].push(edge);
  }
  Object.assign(state, { call, graph, line: null });
  markCriticalPath();
  showLegend();
  byId("slots").replaceChildren(tableSection(graph.slots));
  timeline.load();
  graphView.load();
  selectTask(null);
}

function build() {
  byId("title").textContent = data.title;
  document.title = `${data.title}: Tilestitch report`;
  for (const [what, value] of Object.entries(data.headline)) {
    const parts = [element("dt", {}, what), element("dd", {}, withMicro(value))];
    byId("headline").append(element("div", {}, ...parts));
  }
  byId("warnings").append(...data.warnings.map((warning) => element("p", {}, warning)));
  for (const [reason, colour] of edgeColours) {
    byId("reasons").append(element("span", {}, swatch(colour), reason));
  }
  const sections = data.tables.map(tableSection);
  const isWide = (section) => section.className === "wide";
  byId("tables").append(...sections.sort((a, b) => isWide(b) - isWide(a)));
  for (const call of data.calls) {
    const facts = [data.graphs[call.graph].program, duration(call.duration)];
    const stitches = call.stages.some(([name]) => name === "stitch");
    if (call.replayed) facts.push(stitches ? "partly replayed" : "replayed");
    byId("call").append(element("option", {}, `Call ${call.number}: ${facts.join(", ")}`));
  }
  byId("call").selectedIndex = data.calls.length - 1;

  byId("call").onchange = showCall;
  byId("critical").onchange = () => {
    markCriticalPath();
    redraw();
  };
  byId("level").onchange = () => {
    graphView.load();
    selectTask(state.task);
  };
  addEventListener("resize", redraw);
  matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
  showCall();
}

build();
