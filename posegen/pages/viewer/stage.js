// The area in which an open frame is zoomed and moved.

const DRAG_PIXELS = 4; // A shorter movement is a click.

class Stage {
  constructor(element) {
    this.element = element;
    this.box = [0, 0, 1, 1];
    element.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => { this.grip = { event, box: this.box }; });
    element.addEventListener("pointermove", (event) => this.onMove(event));
    new ResizeObserver(() => this.look(this.box)).observe(element);
  }

  show(picture, box = this.box) {
    refill(this.element, picture);
    this.look(box);
  }

  look(box) {
    this.box = box;
    const picture = this.element.querySelector("svg");
    if (picture && this.element.clientWidth) setView(picture, box, this.element.clientWidth, this.element.clientHeight);
  }

  // The length of a screen pixel in the image.
  get pixel() {
    return Math.max(this.box[2] / this.element.clientWidth, this.box[3] / this.element.clientHeight);
  }

  // Scales the view about a point, which is given from the stage's centre in screen pixels.
  scale(factor, right = 0, down = 0) {
    const [x, y, width, height] = this.box;
    const shift = this.pixel * (1 - factor);
    const margin = (1 - factor) / 2;
    this.look([x + width * margin + right * shift, y + height * margin + down * shift, width * factor, height * factor]);
  }

  onWheel(event) {
    event.preventDefault();
    const area = this.element.getBoundingClientRect();
    const pixel = Math.min(Math.max(this.pixel * (event.deltaY > 0 ? 1.2 : 1 / 1.2), 1 / 64), 32);
    this.scale(pixel / this.pixel, event.clientX - area.x - area.width / 2, event.clientY - area.y - area.height / 2);
  }

  onMove(event) {
    if (!event.buttons) this.grip = null;
    if (!this.grip) return;
    const right = event.clientX - this.grip.event.clientX;
    const down = event.clientY - this.grip.event.clientY;
    if (Math.hypot(right, down) < DRAG_PIXELS) return;
    this.element.setPointerCapture(event.pointerId);
    const [x, y, width, height] = this.grip.box;
    this.look([x - right * this.pixel, y - down * this.pixel, width, height]);
  }
}
