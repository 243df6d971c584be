// An open frame, with its switches for layers and their scales.

const anyLabelHas = (...names) => (record) => record.labels.some((label) => names.some((name) => label[name] !== undefined));

// The keys 1 to 8 switch them, and 0 the last. `lack` says why a frame has none.
const LAYER_KEYS = "123456780";
const LAYERS = [
  { name: "outline", title: "Outline", has: anyLabelHas("outline"), lack: "No label can be drawn" },
  { name: "fitted", title: "Fitted outline", has: anyLabelHas("fitted"), lack: "No pose could be fitted" },
  { name: "masks", title: "Masks", has: anyLabelHas("visible_mask", "amodal_mask"), lack: "The dataset has no masks for this frame" },
  { name: "depth", title: "Depth", has: (record) => record.depth, lack: "The frame has no depth" },
  { name: "residual", title: "Residual", has: (record) => record.residual, lack: "No depth lies on a model" },
  { name: "axes", title: "Axes", has: anyLabelHas("axes"), lack: "No label can be drawn" },
  { name: "box", title: "Box", has: anyLabelHas("box"), lack: "No label can be drawn" },
  { name: "names", title: "Names", has: anyLabelHas("bounds"), lack: "No label is in the image" },
  { name: "sensor", title: "Sensor depth", has: (record) => record.sensor_depth, lack: "It was built without --depth-sensor" },
];

class FrameDialog {
  // `list` gives the order in which Previous and Next go.
  constructor(source, list, colours) {
    Object.assign(this, { source, list, colours, dialog: byId("frame"), stage: new Stage(byId("stage")) });
    this.layers = new Set(["outline", "fitted", "names"]);
    refill(byId("layers"), LAYERS.map(({ name, title }) => html("label", {},
      html("input", { type: "checkbox", id: `layer-${name}`, change: () => this.toggle(name) }), ` ${title}`, html("span"))));
    byId("alone").onchange = () => this.draw();
    byId("close").onclick = () => this.dialog.close();
    byId("previous-frame").onclick = () => this.step(-1);
    byId("next-frame").onclick = () => this.step(1);
    byId("zoom-fit").onclick = () => this.record && this.stage.look(wholeView(this.record));
    byId("zoom-actual").onclick = () => this.stage.scale(1 / this.stage.pixel);
    byId("zoom-label").onclick = () => this.record && this.stage.look(closeUp(this.record, this.record.labels[this.marked]));
    this.dialog.addEventListener("close", () => this.onClose());
    addEventListener("keydown", (event) => this.dialog.open && this.onKey(event));
  }

  async open(frame) {
    this.frame = frame;
    this.record = null;
    this.list.frozen = true;
    this.place = this.list.matches.findIndex((match) => match.frame === frame);
    history.replaceState(null, "", `#frame=${encodeURIComponent(frame.name.toWellFormed())}`);
    if (!this.dialog.open) this.dialog.showModal();
    this.dialog.ariaBusy = true;
    refill(byId("frame-name"), frame.name);
    refill(byId("frame-place"), this.place >= 0 && `${grouped(this.place + 1)} of ${grouped(this.list.matches.length)}`);
    byId("previous-frame").disabled = this.place <= 0;
    byId("next-frame").disabled = this.place + 1 >= this.list.matches.length;
    for (const id of ["stage", "scales", "details"]) refill(byId(id));
    const record = await this.source.record(frame.number).catch((error) => error);
    if (this.frame !== frame) return;
    this.dialog.ariaBusy = false;
    if (record instanceof Error) {
      refill(byId("details"), html("p", { class: "alert" }, record.message));
      return;
    }
    this.record = record;
    this.marked = concernedLabel(record.labels, this.list.query());
    this.draw(record.width ? wholeView(record) : undefined);
  }

  step(places) {
    const match = this.list.matches[this.place + places];
    if (match) this.open(match.frame);
  }

  toggle(name) {
    if (!this.layers.delete(name)) this.layers.add(name);
    this.draw();
  }

  pick(index) {
    if (!this.record?.labels[index]) return;
    this.marked = index;
    this.draw();
  }

  draw(box) {
    const record = this.record;
    if (!record) return;
    for (const [place, { name, has, lack }] of LAYERS.entries()) {
      const input = byId(`layer-${name}`);
      input.disabled = !has(record);
      input.checked = !input.disabled && this.layers.has(name);
      input.parentElement.title = input.disabled ? lack : `Key ${LAYER_KEYS[place]}`;
      refill(input.parentElement.lastChild, input.disabled && " (none)");
    }
    const onPick = (index) => this.pick(index);
    this.stage.show(drawPicture(record, this.layers, this.marked, onPick, byId("alone").checked), box);
    refill(byId("scales"), LAYERS.map(({ name }) => byId(`layer-${name}`).checked && this.explain(name)));
    refill(byId("details"), frameDetails(record, this.marked, onPick));
    byId("details").querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  }

  // The scale or the key of a layer.
  explain(name) {
    const ends = ({ low, high }) => [significant(low), significant((low + high) / 2), `${significant(high)} mm`];
    const explanations = {
      outline: () => ["Labels: ", ["off", "fits", "unchecked"].map((status) => badge(status))],
      fitted: () => badge("fitted", "fitted pose, dotted if uncertain"),
      masks: () => "The dataset's masks: filled where visible, and outlined whole",
      axes: () => "Axes: x red, y green, z blue",
      depth: () => ["Depth", colourScale(this.colours.viridis.toReversed(), ends(this.record.depth)), "black: none"],
      sensor: () => ["Sensor depth", colourScale(this.colours.viridis.toReversed(), ends(this.record.sensor_depth)), "black: none"],
      residual: () => ["Depth less the model's", colourScale(this.colours.residual, ends(this.record.residual)),
        html("span", { class: "badge", style: `--status: ${rgb(this.colours.occluded)}` }, "something else is nearer")],
    };
    return name in explanations && html("div", { "data-scale": name }, explanations[name]());
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const actions = {
      ArrowLeft: () => this.step(-1),
      ArrowRight: () => this.step(1),
      ArrowUp: () => this.pick(this.marked - 1),
      ArrowDown: () => this.pick(this.marked + 1),
      9: () => byId("alone").click(),
    };
    LAYERS.forEach(({ name }, place) => { actions[LAYER_KEYS[place]] = () => byId(`layer-${name}`).click(); });
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  }

  onClose() {
    if (this.dialog.open) return; // Another frame was opened before the event came.
    this.frame = null;
    history.replaceState(null, "", location.href.split("#")[0]);
    this.list.resume(this.place);
  }
}
