// Where frames come from: the file itself, or the server.
//
// A source's `frames` are summaries, which are enough to search, filter and sort: a number, a name, whether the frame
// fails a check, and its labels. `labels` is null until they are listed, and `failed` until the frame is measured.
// `record(number)` gives all of a frame, with its pictures.

const KEPT_RECORDS = 100;
const POLL_MS = 1000;

const failsACheck = (record) => record.problems.length > 0 || record.labels.some((label) => label.problems.length > 0);

class FileSource {
  constructor(data) {
    this.data = data;
    this.warnings = new Set(data.warnings);
    this.names = new Map();
    this.frames = data.frames.map((record, number) => (
      { number, name: record.name, failed: failsACheck(record), labels: record.labels }
    ));
    for (const entry of data.charts.statistics.objects) this.names.set(entry.obj_id, entry.name);
    for (const label of data.frames.flatMap((record) => record.labels)) this.names.set(label.obj_id, label.name);
    this.chartScope = data.charts.offsets.scope ?? "of the frames in this file";
  }

  async record(number) { return this.data.frames[number]; }
  async charts() { return this.data.charts; }
  async follow() {}
  progress() { return ""; }
}

class ServerSource {
  constructor(data) {
    this.warnings = new Set(data.warnings);
    this.names = new Map();
    this.frames = data.names.map((name, number) => ({ number, name, failed: null, labels: null }));
    this.records = new Map();
    this.chartScope = "that are measured so far";
  }

  async get(path) {
    const response = await fetch(path).catch(() => {
      throw new Error("The server does not answer. Start posegen view --serve again.");
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  record(number) {
    const record = this.records.get(number) ?? this.load(number);
    this.records.delete(number);
    this.records.set(number, record);
    if (this.records.size > KEPT_RECORDS) this.records.delete(this.records.keys().next().value);
    return record;
  }

  async load(number) {
    try {
      const record = await this.get(`/frames/${number}`);
      for (const label of record.labels) this.names.set(label.obj_id, label.name);
      const labels = record.labels.map(({ obj_id, visibility, status, offset_px }) => ({ obj_id, visibility, status, offset_px }));
      Object.assign(this.frames[number], { failed: failsACheck(record), labels });
      return record;
    } catch (error) {
      this.records.delete(number);
      throw error;
    }
  }

  charts() { return this.get("/charts"); }

  // Reads the server's survey to its end, and calls back whenever more is known.
  async follow(onChange) {
    try {
      for (let next = 0, finished = false; !finished;) {
        const reply = await this.get(`/survey/${next}`);
        reply.entries.forEach((entry) => this.take(entry));
        ({ next, finished } = reply.state);
        if (reply.entries.length) onChange();
        if (!finished && !reply.state.behind) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      }
    } catch (error) {
      this.warnings.add(error.message);
    }
    onChange();
  }

  take(entry) {
    for (const [id, name] of Object.entries(entry.names ?? {})) this.names.set(Number(id), name);
    for (const text of entry.warnings ?? []) this.warnings.add(text);
    for (const [number, failed, rows] of entry.frames) {
      const frame = this.frames[number];
      if (frame.failed !== null) continue;
      frame.failed = failed;
      frame.labels = rows.map(([obj_id, visibility, status, offset_px]) => ({ obj_id, visibility, status, offset_px }));
    }
  }

  progress() {
    let listed = 0;
    let measured = 0;
    for (const frame of this.frames) {
      if (frame.labels !== null) listed += 1;
      if (frame.failed !== null) measured += 1;
    }
    const total = this.frames.length;
    if (measured === total) return "All frames are measured, so search, filters and sorting cover them all.";
    return `Search covers all ${countOf(total, "frame")}. The object and visibility filters cover the ${grouped(listed)} `
      + `whose labels are read. Status and sorting cover the ${grouped(measured)} that are measured so far; the rest come last.`;
  }
}
