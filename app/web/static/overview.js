// The Motion toggle, and the animation of a case marker that moves to another bot's panel.

const PIXELS_PER_SECOND = 260;
const motionToggle = document.getElementById("motion");
const reducedMotionQuery = matchMedia("(prefers-reduced-motion: reduce)");
let previousPositions = new Map();

function syncMotionToggle() {
  const preference = localStorage.getItem("motion");
  motionToggle.checked = preference ? preference === "on" : !reducedMotionQuery.matches;
  document.documentElement.toggleAttribute("data-motion", motionToggle.checked);
}

function getPosition(marker) {
  const { x, y } = marker.getBoundingClientRect();
  return { x: x + scrollX, y: y + scrollY, container: marker.closest(".bot-panel, .finished-cases") };
}

// The path has three segments: horizontally to the centre, vertically, and horizontally again.
function animateMove(marker, from) {
  const to = getPosition(marker);
  const building = document.querySelector(".building").getBoundingClientRect();
  const [x, y] = [from.x - to.x, from.y - to.y];
  const verticalX = Math.abs(y) < 1 ? x : building.x + scrollX + building.width / 2 - to.x;
  const segmentLengths = [Math.abs(x - verticalX), Math.abs(y), Math.abs(verticalX)];
  const length = segmentLengths[0] + segmentLengths[1] + segmentLengths[2];
  if (!length) return;
  const keyframes = {
    translate: [`${x}px ${y}px`, `${verticalX}px ${y}px`, `${verticalX}px 0`, "0 0"],
    offset: [0, segmentLengths[0] / length, (segmentLengths[0] + segmentLengths[1]) / length, 1],
  };
  const duration = (1000 * length) / PIXELS_PER_SECOND;
  marker.animate({ ...keyframes, zIndex: [2, 2, 2, 2] }, duration);
  for (const [pseudoElement, direction] of [["::before", "alternate"], ["::after", "alternate-reverse"]]) {
    marker.animate({ rotate: ["-35deg", "35deg"] }, { pseudoElement, direction, duration: 160, iterations: duration / 160 });
  }
}

syncMotionToggle();
reducedMotionQuery.addEventListener("change", syncMotionToggle);
motionToggle.addEventListener("change", () => {
  localStorage.setItem("motion", motionToggle.checked ? "on" : "off");
  syncMotionToggle();
});

document.addEventListener("patching", () => {
  previousPositions = new Map([...document.querySelectorAll(".case-marker")].map((marker) => [marker.id, getPosition(marker)]));
});

document.addEventListener("patched", () => {
  if (!motionToggle.checked) return;
  for (const marker of document.querySelectorAll(".case-marker")) {
    const from = previousPositions.get(marker.id);
    if (!from) marker.animate({ opacity: [0, 1], scale: [0.4, 1] }, 400);
    else if (from.container !== getPosition(marker).container) animateMove(marker, from);
  }
});
