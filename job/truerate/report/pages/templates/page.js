// Draws the charts. Those over time share one period, and read out the date that is pointed at.

const DAY = 86_400_000;
const LEAST_DRAG = 8; // pixels; anything less is a click

const numbers = (options) => new Intl.NumberFormat("en", options).format;
const decimals = (n) => ({ minimumFractionDigits: n, maximumFractionDigits: n });
const signed = numbers({ signDisplay: "exceptZero", ...decimals(2) });
const FORMATS = {
  percent: numbers({ style: "percent", ...decimals(2) }),
  points: (gap) => `${signed(100 * gap)} points`,
  count: numbers({}),
  decimal: numbers(decimals(3)),
  text: String,
};

const isoDate = (time) => new Date(time).toISOString().slice(0, 10);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const element = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });

const form = document.querySelector("#period");
const timelines = [];

class Timeline {
  constructor(figure, view, rows, readout) {
    Object.assign(this, { figure, view, readout });
    this.rows = rows.map((row) => ({ ...row, time: Date.parse(row.date) }));
    this.plot = figure.querySelector(".plot");
    this.plot.onpointerdown = (event) => this.press(event);
    this.plot.onpointermove = (event) => this.move(event);
    this.plot.onpointerup = (event) => this.release(event);
    this.plot.onkeydown = (event) => this.step(event);
    this.plot.onfocus = () => this.placeCursor();
    this.plot.onblur = () => (this.part(".cursor").hidden = true);
  }

  part(selector) {
    return this.figure.querySelector(selector);
  }

  /** Draw the form's period, and read out its last date that has outcomes. */
  async zoom() {
    const [first, last] = [form.first.valueAsNumber, form.last.valueAsNumber];
    this.shown = this.rows.filter((row) => first <= row.time && row.time <= last);
    await this.view.signal("first", first).signal("last", last).runAsync();
    this.part(".note")?.toggleAttribute("hidden", !this.view.signal("is_smoothed"));
    this.part(".cursor").hidden = true;
    this.read(this.shown.findLast((row) => "actual" in row || "auc" in row) ?? this.shown.at(-1));
  }

  read(row) {
    this.chosen = row;
    const readings = this.readout
      .filter(({ field }) => row && field in row)
      .map(({ field, label, format }) => element("span", `${label} ${FORMATS[format](row[field])} `));
    const date = element("strong", row ? `${row.date} ` : "No date is in this period.");
    this.part("output").replaceChildren(date, ...readings);
  }

  /** Vega's coordinates begin at the vertical axis, and the page's at the edge of the chart. */
  get offset() {
    return this.view.origin()[0] + this.view.padding().left;
  }

  placeCursor() {
    if (!this.chosen) return;
    const cursor = this.part(".cursor");
    cursor.style.left = `${this.offset + this.view.scale("x")(this.chosen.time)}px`;
    cursor.hidden = false;
  }

  pixel(event) {
    return event.clientX - this.plot.getBoundingClientRect().left;
  }

  nearest(pixel) {
    const time = this.view.scale("x").invert(pixel - this.offset);
    const distance = (row) => Math.abs(row.time - time);
    return this.shown.toSorted((a, b) => distance(a) - distance(b))[0];
  }

  press(event) {
    this.move(event);
    if (event.pointerType !== "mouse" || event.button) return;
    this.dragStart = this.pixel(event);
    this.plot.setPointerCapture(event.pointerId);
  }

  move(event) {
    const pixel = this.pixel(event);
    this.read(this.nearest(pixel));
    this.placeCursor();
    if (this.dragStart === undefined) return;
    const selection = this.part(".selection");
    selection.style.left = `${Math.min(this.dragStart, pixel)}px`;
    selection.style.width = `${Math.abs(this.dragStart - pixel)}px`;
    selection.hidden = false;
  }

  release(event) {
    const [from, to] = [this.dragStart, this.pixel(event)];
    this.dragStart = undefined;
    this.part(".selection").hidden = true;
    if (Math.abs(to - from) >= LEAST_DRAG && this.chosen) {
      setPeriod(this.nearest(Math.min(from, to)).time, this.nearest(Math.max(from, to)).time);
    }
  }

  step(event) {
    const steps = { ArrowLeft: -1, ArrowRight: 1, PageUp: -7, PageDown: 7, Home: -1e9, End: 1e9 };
    if (!(event.key in steps) || event.altKey) return;
    event.preventDefault();
    const position = this.shown.indexOf(this.chosen) + steps[event.key];
    this.read(this.shown[clamp(position, 0, this.shown.length - 1)]);
    this.placeCursor();
  }
}

function setPeriod(first, last) {
  const [earliest, latest] = [Date.parse(form.first.min), Date.parse(form.first.max)];
  form.first.value = isoDate(clamp(first, earliest, latest));
  form.last.value = isoDate(clamp(last, earliest, latest));
  zoomAll();
}

function zoomAll() {
  const isValid = form.checkValidity() && form.first.valueAsNumber <= form.last.valueAsNumber;
  if (isValid) timelines.forEach((timeline) => timeline.zoom());
}

async function draw(figure) {
  figure.dataset.state = "drawing";
  const { spec, readout } = JSON.parse(figure.querySelector("script").textContent);
  const rows = structuredClone(spec.data.values);
  const options = { actions: false, renderer: "svg" };
  const { view } = await vegaEmbed(figure.querySelector(".drawing"), spec, options);
  if (readout.length) {
    timelines.push(new Timeline(figure, view, rows, readout));
    await timelines.at(-1).zoom();
  }
  figure.dataset.state = "drawn";
}

/** A folded chart has no width yet, so it is drawn when it is unfolded. */
function drawUnfolded() {
  for (const figure of document.querySelectorAll(".chart:not([data-state])")) {
    if (!figure.closest("details:not([open])")) draw(figure);
  }
}

form?.addEventListener("change", zoomAll);
form?.addEventListener("submit", (event) => event.preventDefault());
for (const button of document.querySelectorAll("[data-days]")) {
  const last = Date.parse(form.last.max);
  button.onclick = () => setPeriod(last - ((button.dataset.days || Infinity) - 1) * DAY, last);
}
for (const link of document.querySelectorAll("[data-first]")) {
  // A few dates on each side show what it was like before and after.
  const [first, last] = [Date.parse(link.dataset.first), Date.parse(link.dataset.last)];
  const margin = Math.max(7 * DAY, (last - first) / 2);
  link.onclick = () => setPeriod(first - margin, last + margin);
}
document.addEventListener("toggle", drawUnfolded, { capture: true });
drawUnfolded();
