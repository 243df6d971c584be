// Draws a frame's layers as one SVG, whose unit is the image's pixel and whose origin is the image's corner.

const AXIS_COLOURS = ["#ff3030", "#30dc30", "#4878ff"];
const MASK_SHADES = ["#b96bff", "#ff7ad9", "#6f8dff", "#f2e6ff", "#8a4fd8", "#ffb3e6"]; // none is a status's colour
const CLOSE_UP_MARGIN = 0.6; // of the label's longer side
const LEAST_CLOSE_UP = 64; // pixels

const titleOf = (label, index) => `#${index} ${label.name}`;
const offsetOf = (label) => fixed(label.offset_px, 1, label.status === "unchecked" ? " px?" : " px");
const wholeView = (record) => [0, 0, record.width, record.height];

function closeUp(record, label) {
  if (!label?.bounds) return wholeView(record);
  const [x0, y0, x1, y1] = label.bounds;
  const margin = Math.max(CLOSE_UP_MARGIN * Math.max(x1 - x0, y1 - y0) / 2, Math.min(label.offset_px ?? 0, 100));
  const width = Math.max(x1 - x0 + 2 * margin, LEAST_CLOSE_UP);
  const height = Math.max(y1 - y0 + 2 * margin, LEAST_CLOSE_UP);
  if (width > record.width || height > record.height) return wholeView(record);
  return [(x0 + x1 - width) / 2, (y0 + y1 - height) / 2, width, height];
}

// Fits a box of the image into an area of the screen.
function setView(picture, box, screenWidth, screenHeight) {
  const pixel = Math.max(box[2] / screenWidth, box[3] / screenHeight);
  picture.setAttribute("viewBox", box.join(" "));
  picture.style.setProperty("--pixel", pixel);
  picture.classList.toggle("enlarged", pixel < 0.25);
}

// A line that a lens bends has more points than its ends.
function segment(points, attributes) {
  if (points.length > 4) return svg("polyline", { points: points.join(" "), ...attributes });
  const [x1, y1, x2, y2] = points;
  return svg("line", { x1, y1, x2, y2, ...attributes });
}

// Corners around a label, clear of its outline.
function mark([x0, y0, x1, y1]) {
  const gap = 3 + 0.04 * Math.max(x1 - x0, y1 - y0);
  const arm = 2 * gap;
  const corners = [[x0 - gap, y0 - gap, 1, 1], [x1 + gap, y0 - gap, -1, 1], [x0 - gap, y1 + gap, 1, -1], [x1 + gap, y1 + gap, -1, -1]];
  const d = corners.map(([x, y, right, down]) => `M${x + right * arm} ${y}H${x}V${y + down * arm}`).join("");
  return svg("path", { class: "mark", d });
}

function nameTag(record, label, index, isMarked) {
  const [x, y] = label.top;
  const anchor = ["start", "middle", "end"][(x > 0.1 * record.width) + (x > 0.9 * record.width)];
  const place = { x, y, dy: y < 0.04 * record.height ? "1.1em" : "-.3em", "text-anchor": anchor };
  const text = titleOf(label, index).replace(/ obj_0*(?=\d+$)/, " obj ").slice(0, 40);
  return svg("text", { ...place, class: isMarked ? "marked" : "" }, text);
}

// `layers` is a set of names. With `onPick`, a click on a label gives its index. `alone` hides all but the marked.
function drawPicture(record, layers, marked, onPick, alone) {
  if (!record.width) return html("p", {}, "No image of this frame can be read.");
  const size = { width: record.width, height: record.height, preserveAspectRatio: "none" };
  const image = (name, href, more) => href && svg("image", { "data-layer": name, href, ...size, ...more });
  const others = alone ? [] : [...record.labels.keys()].filter((index) => index !== marked);
  const order = marked < 0 ? others : [...others, marked]; // The marked one lies on top.
  const layer = (name, draw) => layers.has(name) && svg("g", { "data-layer": name }, order.map((index) => draw(record.labels[index], index)));
  const path = (d, classes, more) => d && svg("path", { d, class: classes, ...more });
  const showsResidual = layers.has("residual") && record.residual;

  return svg("svg", { class: "picture", role: "img", "aria-label": record.name },
    svg("g", { opacity: showsResidual ? 0.3 : 1 },
      image("colour", record.picture),
      layers.has("depth") && image("depth", record.depth?.picture),
      layers.has("sensor") && image("sensor", record.sensor_depth?.picture)),
    showsResidual && image("residual", record.residual.picture),
    // Outlines count half pixels, from the centre of the first.
    svg("g", { transform: "scale(.5) translate(.5 .5)" },
      layer("masks", (label, index) => {
        const style = `--shade: ${MASK_SHADES[index % MASK_SHADES.length]}`;
        return [path(label.visible_mask, "visible-mask", { style }), path(label.amodal_mask, "amodal-mask", { style })];
      }),
      layer("fitted", (label, index) => {
        const wanted = onPick || label.status === "off" && index === marked;
        return wanted && path(label.fitted, label.status === "unchecked" ? "fitted weak" : "fitted");
      }),
      layer("outline", (label, index) => path(label.outline, `outline ${label.status} ${index === marked ? "marked" : ""}`)),
      onPick && record.labels.map((label, index) => path(label.outline, "target", { click: () => onPick(index) }))),
    svg("g", { transform: "translate(.5 .5)", "pointer-events": "none" },
      layer("box", (label) => label.box?.map((ends) => segment(ends, { class: "box" }))),
      layer("axes", (label) => label.axes?.map((ends, axis) => segment(ends, { class: "axis", stroke: AXIS_COLOURS[axis] })))),
    record.labels[marked]?.bounds && mark(record.labels[marked].bounds),
    layer("names", (label, index) => label.bounds && nameTag(record, label, index, index === marked)));
}
