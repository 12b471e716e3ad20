"use strict";
const settling = JSON.parse(document.getElementById("settling").textContent);
const slider = document.getElementById("time");
const [bars, marks, chances] = [".bar", ".mark", ".chance"].map((name) => document.querySelectorAll(name));

function show() {
  const frame = Number(slider.value);
  const distribution = settling.distributions[frame];
  // The scale holds still once the bars are near the target, so that only they move.
  const scale = Math.max(Math.min(1, 1.25 * Math.max(...settling.target)), ...distribution);
  distribution.forEach((chance, island) => {
    bars[island].style.width = `${(100 * chance) / scale}%`;
    marks[island].style.left = `${(100 * settling.target[island]) / scale}%`;
    chances[island].textContent = chance.toFixed(4);
  });
  const time = settling.times[frame].toLocaleString("en");
  document.getElementById("time-shown").textContent = time;
  document.getElementById("distance").textContent = settling.distances[frame].toPrecision(3);
  if (settling.burn_in !== null) {
    const stage = frame < settling.burn_in ? "during" : frame === settling.burn_in ? "at the end of" : "after";
    document.getElementById("stage").textContent = `(${stage} the burn-in)`;
  }
  slider.setAttribute("aria-valuetext", `t = ${time}`);
}

slider.addEventListener("input", show);
document.getElementById("burn-in")?.addEventListener("click", () => {
  slider.value = settling.burn_in;
  show();
});
show();
