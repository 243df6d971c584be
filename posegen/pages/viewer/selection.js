// Searches, filters and sorts frames. Each match names the label that it is about.

const STATUS_RANK = { off: 3, fits: 1, unchecked: 0 };
const FAILED_RANK = 2;
const BEYOND_ANY_OFFSET = 1e9;

// Off comes before fits, and that before unchecked. One that is off by more than can be measured is the worst.
function badness(label) {
  if (!label?.status) return -Infinity;
  const offset = label.offset_px ?? (label.status === "off" ? BEYOND_ANY_OFFSET : -1);
  return STATUS_RANK[label.status] * 2 * BEYOND_ANY_OFFSET + Math.min(offset, BEYOND_ANY_OFFSET);
}

const LABEL_SCORES = {
  key: badness,
  worst: badness,
  largest: (label) => label.offset_px ?? -Infinity,
  smallest: (label) => -(label.offset_px ?? Infinity),
};

function labelPasses(label, query) {
  if (query.object !== null && label.obj_id !== query.object) return false;
  if (query.status && label.status !== query.status) return false;
  if (!query.byVisibility) return true;
  return label.visibility != null && label.visibility >= query.least && label.visibility <= query.most;
}

// The passing label that scores highest, or -1.
function concernedLabel(labels, query) {
  const score = LABEL_SCORES[query.sort];
  let best = -1;
  labels.forEach((label, index) => {
    if (labelPasses(label, query) && (best < 0 || score(label) > score(labels[best]))) best = index;
  });
  return best;
}

function select(frames, query) {
  const filtersLabels = query.object !== null || query.status || query.byVisibility;
  const matches = [];
  for (const frame of frames) {
    if (query.text && !frame.name.toLowerCase().includes(query.text)) continue;
    if (query.failed && !frame.failed) continue;
    const label = frame.labels ? concernedLabel(frame.labels, query) : -1;
    if (filtersLabels && label < 0) continue;
    let score = label < 0 ? -Infinity : LABEL_SCORES[query.sort](frame.labels[label]);
    if (query.sort === "worst" && frame.failed) score = Math.max(score, FAILED_RANK * 2 * BEYOND_ANY_OFFSET);
    matches.push({ frame, label, score });
  }
  if (query.sort !== "key") matches.sort((a, b) => (a.score < b.score) - (a.score > b.score));
  else if (query.reorder) matches.sort((a, b) => (a.frame.name > b.frame.name) - (a.frame.name < b.frame.name));
  return matches;
}
