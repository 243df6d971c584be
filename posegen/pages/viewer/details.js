// The text beside an open frame: its labels, the marked label's numbers, and the camera.

const STATUS_MEANINGS = {
  off: "The images contradict this label.",
  fits: "The images bear this label out.",
  unchecked: "The evidence is too weak to speak for or against this label.",
};

const problemLines = (texts) => texts.map((text) => html("p", { class: "problem" }, text));

function labelTable(record, marked, onPick) {
  const rows = record.labels.map((label, index) => row("td",
    [titleOf(label, index), badge(label.status), offsetOf(label), percent(label.visibility)],
    { tabindex: 0, "aria-selected": index === marked, click: () => onPick(index), keydown: (event) => event.key === "Enter" && onPick(index) }));
  return html("div", { class: "label-list" }, html("table", {}, row("th", ["Label", "Status", "Offset", "Visible"]), rows));
}

function poseTable(title, pose) {
  const rows = pose.map((numbers) => row("td", numbers.map((number, column) => fixed(number, column < 3 ? 5 : 2))));
  return [html("h3", {}, title), html("table", { class: "matrix" }, row("th", ["R", "", "", "t (mm)"]), rows)];
}

function labelDetails(label, index) {
  const offsets = `${fixed(label.offset_px, 1)} px, ${fixed(label.offset_mm, 1)} mm and ${fixed(label.offset_deg, 1)}°`;
  const doubt = label.status === "unchecked" ? " The fit is uncertain." : "";
  return [
    html("h3", {}, `${titleOf(label, index)} (object ${label.obj_id})`),
    html("p", {}, badge(label.status), STATUS_MEANINGS[label.status]),
    problemLines(label.problems),
    !label.has_model && html("p", {}, "It has no model, so it is not drawn."),
    label.outline === "" && html("p", {}, "Its label puts the model outside the image."),
    label.fitted_pose
      ? html("p", {}, `The fitted pose is ${offsets} away, from ${label.evidence} (score ${fixed(label.score, 1)}).${doubt}`)
      : html("p", {}, "No pose could be fitted."),
    label.mask_may_be_drawn && quiet("Its mask lies within its outline and may have been drawn from the label, so the fit does not use it."),
    label.pose && poseTable("Labelled pose, model to camera", label.pose),
    label.fitted_pose && poseTable("Fitted pose", label.fitted_pose),
  ];
}

function frameDetails(record, marked, onPick) {
  const K = record.K;
  const alerts = [...record.problems, ...record.skipped];
  return [
    alerts.length > 0 && html("div", { class: "alert" }, alerts.map((text) => html("p", {}, text))),
    record.labels.length ? labelTable(record, marked, onPick) : html("p", {}, "This frame has no labels that can be read."),
    record.labels[marked] && labelDetails(record.labels[marked], marked),
    html("h3", {}, "Frame"),
    record.width && quiet(`${record.width}×${record.height} pixels`, record.shrunk && ", shrunk for this page", `. Profile: ${record.profile}.`),
    K && quiet(`fx ${fixed(K[0][0], 2)}, fy ${fixed(K[1][1], 2)}, cx ${fixed(K[0][2], 2)}, cy ${fixed(K[1][2], 2)}`),
    record.lens && quiet(`Lens: ${record.lens.model}, with ${record.lens.coefficients.map((value) => +value.toPrecision(4)).join(", ")}`),
    record.rig && quiet(`Camera ${record.rig.camera}, instant ${record.rig.instant}`),
    quiet(record.path),
  ];
}
