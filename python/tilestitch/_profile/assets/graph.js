// Which tasks depend on which. A node stands one column to the right of its producers.

const SHAPES = {
  kernels: { width: 132, height: 34, column: 176, row: 42 },
  tasks: { width: 56, height: 16, column: 130, row: 21 },
};

class GraphView extends View {
  load() {
    this.level = byId("level").value;
    this.shape = SHAPES[this.level];
    this.level === "tasks" ? this.collectTasks() : this.collectKernels();
    this.layOut();
    // A large graph starts at a size that can be read, at its beginning.
    const readable = this.level === "tasks" ? 0.25 : 0.8;
    this.canvas.style.height = `${clamp(this.extent.height * readable + 24, 170, 440)}px`;
    this.centre(Math.max(this.fittingScale, readable));
  }

  /** Nodes are listed after their producers. */
  collectTasks() {
    const { graph } = state;
    this.nodeOf = graph.grid.map((_, task) => ({ tasks: [task], inputs: new Map() }));
    this.nodes = graph.order.map((task) => this.nodeOf[task]);
    for (const [from, to, reason] of graph.edges) {
      this.nodeOf[to].inputs.set(this.nodeOf[from], reason);
    }
  }

  collectKernels() {
    const { graph } = state;
    const nodes = new Map();
    this.nodeOf = graph.grid.map((grid, task) => {
      if (!gridOf(task)) return { inputs: new Map() };
      if (!nodes.has(grid)) nodes.set(grid, { tasks: [], inputs: new Map() });
      nodes.get(grid).tasks.push(task);
      return nodes.get(grid);
    });
    for (const task of graph.order) {
      const node = this.nodeOf[task];
      for (const [from, , reason] of graph.into[task]) {
        // A join hands on the kernels that it waits for.
        const sources = gridOf(from) ? [this.nodeOf[from]] : this.nodeOf[from].inputs.keys();
        for (const source of sources) {
          const known = node.inputs.get(source);
          if (source !== node && (!known || known === "reuse")) node.inputs.set(source, reason);
        }
      }
    }
    this.nodes = [...nodes.values()];
  }

  /** Each column is sorted by where its nodes' producers are, which keeps most edges short. */
  layOut() {
    const columns = [];
    for (const node of this.nodes) {
      node.column = 0;
      for (const input of node.inputs.keys()) {
        node.column = Math.max(node.column, (input.column ?? 0) + 1);
      }
      (columns[node.column] ??= []).push(node);
    }
    let tallest = 1;
    columns.forEach((column, position) => {
      for (const node of column) {
        node.pull = 0;
        for (const input of node.inputs.keys()) node.pull += (input.y ?? 0) / node.inputs.size;
      }
      column.sort((a, b) => a.pull - b.pull || a.tasks[0] - b.tasks[0]);
      column.forEach((node, row) => {
        node.x = position * this.shape.column;
        node.y = (row - (column.length - 1) / 2) * this.shape.row;
      });
      tallest = Math.max(tallest, column.length);
    });
    const width = Math.max(columns.length - 1, 0) * this.shape.column + this.shape.width;
    this.extent = { width, height: tallest * this.shape.row };
  }

  get fittingScale() {
    const { width, height } = this.extent;
    return Math.min((this.width - 32) / width, (this.height - 24) / height, 1.2);
  }

  fit() {
    this.centre(this.fittingScale);
  }

  centre(scale) {
    this.scale = scale;
    this.x = Math.max((this.width - this.extent.width * scale) / 2, 16);
    this.y = this.height / 2;
  }

  zoom(factor, x, y) {
    const scale = clamp(this.scale * factor, this.fittingScale / 2, 3);
    this.x = x - ((x - this.x) * scale) / this.scale;
    this.y = y - ((y - this.y) * scale) / this.scale;
    this.scale = scale;
  }

  pan(dx, dy) {
    this.x += dx;
    this.y += dy;
  }

  reveal(task) {
    const node = this.nodeOf[task];
    const [x, y] = [this.x + node.x * this.scale, this.y + node.y * this.scale];
    if (x < 0 || x > this.width || y < 0 || y > this.height) {
      this.pan(this.width / 2 - x, this.height / 2 - y);
    }
  }

  summary(node) {
    const time = node.tasks.reduce((sum, task) => sum + state.call.time[task], 0);
    return `${counted(node.tasks.length, "task")}, ${duration(time)}`;
  }

  hit(screenX, screenY) {
    const [x, y] = [(screenX - this.x) / this.scale, (screenY - this.y) / this.scale];
    const { width, height } = this.shape;
    const holds = (n) => x >= n.x && x <= n.x + width && Math.abs(y - n.y) <= height / 2;
    const node = this.nodes.find(holds);
    if (!node) return null;
    const [task] = node.tasks;
    const describe = () =>
      this.level === "tasks" ? describeTask(task) : describeGrid(gridOf(task), this.summary(node));
    return { task: gridOf(task) ? task : null, describe };
  }

  paint(context) {
    const { scale, shape } = this;
    const [left, right] = [-this.x / scale - shape.width, (this.width - this.x) / scale];
    const selected = state.task === null ? null : this.nodeOf[state.task];
    context.translate(this.x, this.y);
    context.scale(scale, scale);
    for (const node of this.nodes) {
      for (const [input, reason] of node.inputs) {
        if (node.x < left || input.x > right) continue;
        const touches = node === selected || input === selected;
        context.globalAlpha = touches ? 1 : selected ? 0.15 : 0.5;
        context.lineWidth = Math.max(touches ? 2 : 1, 0.5 / scale);
        context.strokeStyle = edgeColours.get(reason) ?? OTHER;
        context.beginPath();
        traceCurve(context, input.x + shape.width, input.y, node.x, node.y);
        context.stroke();
      }
    }
    context.strokeStyle = theme("ink");
    context.lineWidth = 2.5;
    for (const node of this.nodes) {
      if (node.x >= left && node.x <= right) this.paintNode(context, node, node === selected);
    }
  }

  paintNode(context, node, isSelected) {
    const { width, height } = this.shape;
    const grid = gridOf(node.tasks[0]);
    context.globalAlpha = node.tasks.every(isDimmed) ? 0.2 : 1;
    context.fillStyle = grid ? colourOf(grid.line) : "#667085";
    context.beginPath();
    context.roundRect(node.x, node.y - height / 2, width, height, grid ? 4 : height / 2);
    context.fill();
    if (isSelected) context.stroke();
    if (this.scale < 0.45) return;
    context.fillStyle = "#fff";
    const label = (texts, dy) => fillLabel(context, texts, node.x + 7, node.y + dy, width - 12);
    if (this.level === "tasks") return label(grid ? lineLabels(grid.line) : ["join"], 0.5);
    label(lineLabels(grid.line), -7);
    label([this.summary(node)], 8);
  }
}
