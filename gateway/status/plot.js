// The last minute of a few series, with the present at the right edge.

export const SECONDS = 60;
const HEADROOM = 14;

/** The least of 1, 2, 5, 10, 20, ... times a power of ten that holds `value`. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].map((step) => step * power).find((top) => top >= value);
}

/** Each series is `{ values, color, filled }`. A null leaves a gap. */
export function plot(canvas, series, format) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const most = Math.max(...series.flatMap(({ values }) => values));
  if (!(most > 0)) return;
  const top = ceiling(most);
  const step = width / SECONDS;

  pen.fillStyle = getComputedStyle(canvas).color;
  pen.font = "10px system-ui, sans-serif";
  pen.textAlign = "right";
  pen.fillText(format(top), width, 9);
  pen.globalAlpha = 0.2;
  pen.fillRect(0, HEADROOM - 2, width, 1);
  pen.globalAlpha = 1;

  for (const { values, color, filled } of series) {
    pen.fillStyle = color;
    values.forEach((value, index) => {
      if (!value) return;
      const tall = Math.max(2, (value / top) * (height - HEADROOM + 2));
      const left = width - (values.length - index) * step;
      pen.fillRect(left, height - tall, filled ? step - 0.75 : step, filled ? tall : 2);
    });
  }
}
