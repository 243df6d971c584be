// Starts the page.

const LISTED_WARNINGS = 8;

function showWarnings(source) {
  const texts = [...source.warnings];
  const measuredOff = source instanceof ServerSource && source.frames.filter((frame) => frame.failed || frame.labels?.some((label) => label.status === "off")).length;
  if (measuredOff) texts.unshift(`A label is off or a check fails in ${countOf(measuredOff, "frame")}. Sort worst first to see them.`);
  const prose = (text) => text.split("`").map((piece, place) => (place % 2 ? html("code", {}, piece) : piece));
  byId("warnings").hidden = !texts.length;
  refill(byId("warnings"),
    texts.slice(0, LISTED_WARNINGS).map((text) => html("p", {}, html("b", {}, "Warning: "), prose(text))),
    texts.length > LISTED_WARNINGS && html("p", {}, `And ${grouped(texts.length - LISTED_WARNINGS)} more.`));
}

function showTab(name) {
  for (const tab of ["frames", "charts"]) {
    byId(tab).hidden = tab !== name;
    byId(`show-${tab}`).ariaPressed = tab === name;
  }
}

function start() {
  const data = JSON.parse(byId("data").textContent);
  const source = data.frames ? new FileSource(data) : new ServerSource(data);
  const list = new FrameList(source, data.ranked, (frame) => dialog.open(frame));
  const dialog = new FrameDialog(source, list, data.colours);

  byId("show-frames").onclick = () => showTab("frames");
  byId("show-charts").onclick = async () => {
    showTab("charts");
    const charts = await source.charts().catch((error) => error);
    if (charts instanceof Error) refill(byId("charts"), html("p", { class: "alert" }, charts.message));
    else refill(byId("charts"), offsetCharts(charts.offsets, source), statisticsCharts(charts.statistics, data.colours.viridis));
  };

  // A fault's frames open with a click, if the page has them.
  for (const key of document.querySelectorAll(".keys span")) {
    const frames = source.frames.filter((frame) => data.frames[frame.number].key === key.textContent);
    if (frames.length === 1) key.replaceWith(html("button", { click: () => dialog.open(frames[0]) }, key.textContent));
  }

  const openLinkedFrame = () => {
    const name = new URLSearchParams(location.hash.slice(1)).get("frame");
    const frame = name && source.frames.find((each) => each.name === name);
    if (frame) dialog.open(frame);
  };
  const update = () => {
    showWarnings(source);
    list.refresh();
  };
  addEventListener("hashchange", openLinkedFrame);
  update();
  openLinkedFrame();
  source.follow(update);
}

start();
