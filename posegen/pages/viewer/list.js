// The list of frames: its controls, its pages and its cards.

const CARDS_PER_PAGE = 24;
const CARD_LAYERS = new Set(["outline", "fitted"]);
const CARD_SIZE = [320, 240]; // about, in screen pixels

class FrameList {
  // A `ranked` source holds its frames worst first, and any other in the dataset's order.
  constructor(source, ranked, onOpen) {
    Object.assign(this, { source, ranked, onOpen, page: 0, matches: [], frozen: false, shown: null });
    if (ranked) byId("sort").value = "worst";
    byId("filters").addEventListener("input", () => this.refresh(0));
    byId("search").addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || !this.matches.length) return;
      event.preventDefault();
      onOpen(this.matches[0].frame);
    });
    byId("previous-page").onclick = () => this.turnTo(this.page - 1);
    byId("next-page").onclick = () => this.turnTo(this.page + 1);
    byId("more").onclick = () => {
      this.turnTo(this.page + 1);
      byId("filters").scrollIntoView();
    };
    byId("page").onchange = () => this.turnTo(Math.floor(byId("page").value) - 1);
  }

  query() {
    const status = byId("status").value;
    const least = Number(byId("least").value || 0) / 100;
    const most = Number(byId("most").value || 100) / 100;
    return {
      text: byId("search").value.trim().toLowerCase(),
      object: byId("object").value === "" ? null : Number(byId("object").value),
      status: status === "problem" ? "" : status,
      failed: status === "problem",
      byVisibility: least > 0 || most < 1,
      least,
      most,
      sort: byId("sort").value,
      reorder: this.ranked,
    };
  }

  // While a frame is open the order stays, so that Previous and Next lead where they did.
  refresh(page = this.page) {
    this.listObjects();
    const progress = this.source.progress();
    byId("progress").hidden = !progress;
    refill(byId("progress"), progress);
    if (this.frozen) return;
    this.matches = select(this.source.frames, this.query());
    this.turnTo(page);
  }

  resume(place) {
    this.frozen = false;
    this.refresh(place < 0 ? this.page : Math.floor(place / CARDS_PER_PAGE));
  }

  listObjects() {
    const menu = byId("object");
    if (menu.length === this.source.names.size + 1) return;
    const chosen = menu.value;
    const names = [...this.source.names].sort(([a], [b]) => a - b);
    refill(menu, html("option", { value: "" }, "all"), names.map(([id, name]) => html("option", { value: id }, `${id}: ${name}`)));
    menu.value = chosen;
  }

  turnTo(page) {
    const total = this.matches.length;
    const pages = Math.max(Math.ceil(total / CARDS_PER_PAGE), 1);
    const previous = this.page;
    this.page = Math.min(Math.max(page, 0), pages - 1);
    const first = this.page * CARDS_PER_PAGE;
    const matches = this.matches.slice(first, first + CARDS_PER_PAGE);
    if (this.page !== previous || document.activeElement !== byId("page")) byId("page").value = this.page + 1;
    refill(byId("pages"), grouped(pages));
    byId("previous-page").disabled = this.page === 0;
    byId("next-page").disabled = this.page === pages - 1;
    byId("more").hidden = this.page === pages - 1;
    refill(byId("count"), this.describe(first, matches.length));

    const signature = JSON.stringify([this.query(), byId("close-ups").checked, matches.map((match) => match.frame.number)]);
    if (signature !== this.shown) {
      this.shown = signature;
      this.cards = matches.map(({ frame }) => ({ frame, element: this.emptyCard(frame) }));
      refill(byId("cards"), this.cards.map((card) => card.element));
    }
    this.fillCards();
  }

  describe(first, shown) {
    const all = this.source.frames;
    const total = this.matches.length;
    let text = total === all.length ? countOf(total, "frame") : `${grouped(total)} of ${countOf(all.length, "frame")} match`;
    if (shown < total) text += `, showing ${grouped(first + 1)} to ${grouped(first + shown)}`;
    if (this.query().byVisibility && all.some((frame) => frame.labels?.some((label) => label.visibility == null))) {
      text += ". Labels of unknown visibility are left out";
    }
    return `${text}.`;
  }

  emptyCard(frame) {
    return html("button", { class: "card", "aria-busy": true, title: frame.name, click: () => this.onOpen(frame) },
      html("div", { class: "thumbnail" }), html("p", {}, html("b", {}, frame.name)));
  }

  // One at a time, so that a frame which is opened meanwhile does not wait behind the whole page.
  async fillCards() {
    if (this.filling) return;
    this.filling = true;
    let card;
    while (!this.frozen && (card = this.cards.find((each) => !each.filled))) {
      card.filled = true;
      const record = await this.source.record(card.frame.number).catch((error) => error);
      if (record instanceof Error) card.element.append(...problemLines([record.message]));
      else this.fillCard(card.element, record);
      card.element.ariaBusy = false;
    }
    this.filling = false;
  }

  fillCard(element, record) {
    const query = this.query();
    const index = concernedLabel(record.labels, query);
    const label = record.labels[index];
    const zoomed = byId("close-ups").checked;
    const singledOut = zoomed || query.sort !== "key" || query.object !== null || query.status || query.byVisibility || label?.status === "off";
    const picture = drawPicture(record, CARD_LAYERS, singledOut ? index : -1);
    if (record.width) setView(picture, zoomed ? closeUp(record, label) : wholeView(record), ...CARD_SIZE);
    element.firstChild.append(picture);
    const counts = ["off", "fits", "unchecked"].map((status) => {
      const count = record.labels.filter((each) => each.status === status).length;
      return count > 0 && badge(status, `${count} ${status === "fits" && count > 1 ? "fit" : status}`);
    });
    const offset = label?.offset_px == null ? "" : `, ${offsetOf(label)}`;
    const problem = [...record.problems, ...record.skipped, ...(label?.problems ?? [])][0];
    filled(element, {}, [
      html("p", {}, counts),
      singledOut && label && html("p", { class: "concerned" }, `${titleOf(label, index)}: ${label.status}${offset}`),
      problem && problemLines([problem]),
    ]);
  }
}
