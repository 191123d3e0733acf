const stage = document.getElementById("stage");
const notes = document.getElementById("notes");
const slides = [...stage.children];
const LARGEST_ZOOM = { picture: 1.7, text: 2.2 }; // pictures blur, and text does not
let current = 0;
let speaker = null; // the window with the notes, once opened

// Put the points above the figure or beside it, whichever lets the figure be larger.
function arrange(main) {
  const figure = main.querySelector(".figure");
  if (!figure) return;
  const points = main.querySelector(".points");
  const zoom = (beside) => {
    main.classList.toggle("beside", beside);
    if (points && points.offsetHeight > main.clientHeight) return 0;
    if (points && points.scrollWidth > points.clientWidth) return 0;
    const { clientWidth, clientHeight } = figure.parentElement;
    const fit = Math.min(clientWidth / figure.offsetWidth, clientHeight / figure.offsetHeight);
    return Math.min(fit, LARGEST_ZOOM[figure.querySelector("img") ? "picture" : "text"]);
  };
  figure.style.transform = `translate(-50%, -50%) scale(${zoom(zoom(true) > zoom(false))})`;
}

function fitWindow() {
  const width = notes.hidden ? innerWidth : notes.offsetLeft;
  const scale = Math.min(width / 1280, innerHeight / 720);
  const [left, top] = [(width - 1280 * scale) / 2, (innerHeight - 720 * scale) / 2];
  stage.style.transform = `translate(${left}px, ${top}px) scale(${scale})`;
}

function show(index) {
  current = Math.max(0, Math.min(slides.length - 1, index));
  slides.forEach((slide, each) => slide.classList.toggle("current", each === current));
  notes.innerHTML = slides[current].querySelector("aside").innerHTML;
  notes.scrollTop = 0;
  if (speaker && !speaker.closed) speaker.document.body.innerHTML = notes.innerHTML;
  history.replaceState(null, "", `#${current + 1}`);
}

function openSpeakerWindow() {
  speaker = window.open("", "notes", "width=720,height=720");
  if (!speaker) return;
  speaker.document.body.style.cssText = "font: 22px/1.45 system-ui; margin: 24px";
  speaker.onkeydown = onKey;
  show(current);
}

const next = () => show(current + 1);
const previous = () => show(current - 1);
const showAddressed = () => show((parseInt(location.hash.slice(1)) || 1) - 1);
const KEYS = {
  arrowright: next,
  arrowdown: next,
  pagedown: next,
  " ": next,
  arrowleft: previous,
  arrowup: previous,
  pageup: previous,
  home: () => show(0),
  end: () => show(slides.length),
  s: openSpeakerWindow,
  f: () => document.documentElement.requestFullscreen(),
  n: () => {
    notes.hidden = !notes.hidden;
    fitWindow();
  },
};

function onKey(event) {
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

addEventListener("keydown", onKey);
addEventListener("resize", fitWindow);
addEventListener("hashchange", showAddressed);
addEventListener("load", () => stage.querySelectorAll("main").forEach(arrange));
stage.addEventListener("click", (event) => {
  if (getSelection().isCollapsed) (event.clientX < innerWidth / 4 ? previous : next)();
});
fitWindow();
showAddressed();
