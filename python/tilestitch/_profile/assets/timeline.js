// When each task ran: a lane for the control program, one for each worker, and the memory in use.

const GUTTER = 84;
const AXIS = 22;
const STAGE_HEIGHT = 15;
const MEMORY_HEIGHT = 44;
const GAP = 6;
const MOST_ARROWS = 200;

function stageColour(name) {
  if (name.startsWith("wait")) return "#8a93a433";
  return name === "control" ? "#7c8db5" : name === "stitch" ? "#4c5f8f" : "#d9730d";
}

class Timeline extends View {
  load() {
    const { call } = state;
    this.lanes = Array.from({ length: call.threads }, () => []);
    call.worker.forEach((worker, task) => this.lanes[worker]?.push(task));
    for (const lane of this.lanes) lane.sort((a, b) => call.begin[a] - call.begin[b]);
    const depth = call.stages.reduce((most, stage) => Math.max(most, stage[3] + 1), 1);
    this.workersTop = AXIS + depth * STAGE_HEIGHT + GAP;
    this.laneHeight = clamp(Math.floor(420 / call.threads), 12, 44);
    this.memoryTop = this.workersTop + call.threads * this.laneHeight + GAP;
    this.peak = call.memory.reduce((most, [, bytes]) => Math.max(most, bytes), 0);
    this.canvas.style.height = `${this.memoryTop + MEMORY_HEIGHT}px`;
    this.fit();
  }

  fit() {
    this.show(0, state.call.duration);
  }

  show(start, span) {
    this.span = clamp(span, Math.min(200, state.call.duration), state.call.duration);
    this.start = clamp(start, 0, state.call.duration - this.span);
  }

  /** Pixels for each nanosecond. */
  get scale() {
    return (this.width - GUTTER) / this.span;
  }

  timeAt(x) {
    return this.start + (x - GUTTER) / this.scale;
  }

  zoom(factor, x) {
    const time = this.timeAt(x);
    const span = Math.max(this.span / factor, 200);
    this.show(time - ((time - this.start) * span) / this.span, span);
  }

  pan(dx) {
    this.show(this.start - dx / this.scale, this.span);
  }

  reveal(task) {
    const begin = state.call.begin[task];
    if (begin < this.start || begin > this.start + this.span) {
      this.show(begin - this.span / 2, this.span);
    }
  }

  hit(x, y) {
    const { call } = state;
    if (x < GUTTER || y < AXIS) return null;
    const [time, slack] = [this.timeAt(x), 2 / this.scale];
    const note = (title, text) => ({
      describe: () => [element("b", {}, title), element("p", { className: "note" }, text)],
    });
    if (y >= this.memoryTop) {
      const bytes = call.memory.findLast(([at]) => at <= time)?.[1] ?? 0;
      return note(size(bytes), "in temporaries and results that are in use");
    }
    if (y < this.workersTop) {
      const row = Math.floor((y - AXIS) / STAGE_HEIGHT);
      const stage = call.stages.find(
        ([, begin, end, depth]) => depth === row && begin - slack <= time && time <= end + slack,
      );
      if (!stage) return null;
      const [name, begin, end, , tasks] = stage;
      return note(name, duration(end - begin) + (tasks ? `, ${counted(tasks, "task")}` : ""));
    }
    const lane = this.lanes[Math.floor((y - this.workersTop) / this.laneHeight)] ?? [];
    const within = (margin) => (task) =>
      call.begin[task] - margin <= time && time <= call.begin[task] + call.time[task] + margin;
    const task = lane.find(within(0)) ?? lane.find(within(slack));
    return task === undefined ? null : { task, describe: () => describeTask(task) };
  }

  laneTop(worker) {
    return this.workersTop + worker * this.laneHeight;
  }

  paint(context) {
    const { width, scale, start } = this;
    const xOf = (time) => GUTTER + (time - start) * scale;
    context.fillStyle = theme("muted");
    context.fillText("control", 0, AXIS + STAGE_HEIGHT / 2);
    context.fillText("memory", 0, this.memoryTop + 14);
    context.fillText(`to ${size(this.peak)}`, 0, this.memoryTop + 29);
    this.lanes.forEach((_, worker) => {
      context.fillText(`worker ${worker}`, 0, this.laneTop(worker) + this.laneHeight / 2);
    });
    context.beginPath();
    context.rect(GUTTER, 0, width, this.height);
    context.clip();
    context.fillStyle = theme("lane");
    this.lanes.forEach((_, worker) => {
      context.fillRect(GUTTER, this.laneTop(worker), width, this.laneHeight - 2);
    });

    const bar = (begin, end, top, height, colour, labels, ink) => {
      const [left, right] = [Math.max(xOf(begin), GUTTER), Math.min(xOf(end), width)];
      if (right < left) return;
      const length = right - left;
      context.fillStyle = colour;
      context.fillRect(left, top, Math.max(length > 3 ? length - 0.7 : length, 0.5), height);
      context.fillStyle = ink;
      if (length > 30) fillLabel(context, labels(), left + 4, top + height / 2 + 0.5, length - 8);
    };
    this.paintAxis(context, xOf);
    const muted = theme("muted");
    for (const [name, begin, end, depth] of state.call.stages) {
      const [top, ink] = [AXIS + depth * STAGE_HEIGHT, name.startsWith("wait") ? muted : "#fff"];
      bar(begin, end, top, STAGE_HEIGHT - 1, stageColour(name), () => [name], ink);
    }
    this.lanes.forEach((lane, worker) => {
      for (const task of lane) {
        const [begin, { line }] = [state.call.begin[task], gridOf(task)];
        context.globalAlpha = isDimmed(task) ? 0.15 : 1;
        bar(begin, begin + state.call.time[task], this.laneTop(worker), this.laneHeight - 2,
          colourOf(line), () => lineLabels(line), "#fff");
      }
    });
    context.globalAlpha = 1;
    this.paintMemory(context, xOf);
    if (state.task !== null && state.call.worker[state.task] !== null) {
      this.paintSelection(context, xOf);
    }
  }

  paintAxis(context, xOf) {
    const least = 110 / this.scale;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((multiple) => power * multiple >= least);
    for (let tick = Math.ceil(this.start / step); tick * step < this.start + this.span; ++tick) {
      const x = Math.round(xOf(tick * step));
      context.fillStyle = theme("rule");
      context.fillRect(x, 2, 1, this.height);
      context.fillStyle = theme("muted");
      fillLabel(context, [tick ? duration(tick * step, 10) : "0"], x + 5, 9, this.width - x - 5);
    }
  }

  paintMemory(context, xOf) {
    let y = this.height - 0.5;
    context.beginPath();
    context.moveTo(GUTTER - 1, y);
    for (const [time, bytes] of [...state.call.memory, [state.call.duration, 0]]) {
      const x = clamp(xOf(time), GUTTER - 1, this.width + 1);
      context.lineTo(x, y);
      y = this.height - 0.5 - (bytes / (this.peak || 1)) * (MEMORY_HEIGHT - 4);
      context.lineTo(x, y);
    }
    context.fillStyle = context.strokeStyle = theme("accent");
    context.stroke();
    context.globalAlpha = 0.18;
    context.fill();
    context.globalAlpha = 1;
  }

  paintSelection(context, xOf) {
    const { call, task } = state;
    const middle = (of) => this.laneTop(call.worker[of]) + this.laneHeight / 2 - 1;
    const near = (time) => clamp(xOf(time), -this.width, 2 * this.width);
    const beginOf = (of) => near(call.begin[of]);
    const endOf = (of) => near(call.begin[of] + call.time[of]);
    context.fillStyle = context.strokeStyle = theme("ink");
    for (const end of [0, 1]) {
      for (const { other } of neighbours(task, end).slice(0, MOST_ARROWS)) {
        if (call.worker[other] === null) continue;
        const [from, to] = end ? [task, other] : [other, task];
        const [x, y] = [beginOf(to), middle(to)];
        context.beginPath();
        traceCurve(context, endOf(from), middle(from), x, y);
        context.stroke();
        context.fill(new Path2D(`M${x + 3} ${y}l-7 -3.5v7z`));
      }
    }
    context.lineWidth = 2;
    const length = Math.max(endOf(task) - beginOf(task), 1);
    context.strokeRect(beginOf(task), this.laneTop(call.worker[task]), length, this.laneHeight - 2);
  }
}
