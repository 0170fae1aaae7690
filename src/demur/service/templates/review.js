const MOST_KEYS = 10, MOST_SHOWN = 300, MOST_ANSWERS = 10, LEASE_SECONDS = 120;
// A choice is a class's place, NONE, or null while there is none.
const NONE = -1, NONE_NAME = "None of these";
// Each page is its own reviewer, so two tabs get different items too.
const reviewer = crypto.getRandomValues(new Uint32Array(4)).join("-");

let monitor = null;     // What tells this monitor from another at the same address.
let classes = [], searchable = [], offered = [];
let leased = null;      // The queue's item that this page holds.
let correcting = null;  // The earlier answer that is open in its place.
let answers = [];       // The latest first, each with its item and its choice.
let undo = null;        // What takes back the last step.
let chosen = null, after = 0, busy = false, unconfirmed = false, turn = Promise.resolve();

const shownItem = () => correcting?.item ?? leased;
const nameOf = (choice) => (choice === NONE ? NONE_NAME.toLowerCase() : `“${classes[choice]}”`);
const made = (tag, properties, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
};

// Choosing a class

const folded = (text) => String(text).normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_]+/g, " ").trim();
const isSearched = () => classes.length > MOST_KEYS;

// Classes that are single digits are their own keys.
function keyOf(choice) {
  if (isSearched()) return null;
  if (choice === NONE) return "N";
  return String(classes.every((name) => /^\d$/.test(name)) ? classes[choice] : (choice + 1) % 10);
}

// The classes that hold every typed word: an exact name first, then those that start so.
function matching(typed) {
  const text = folded(typed), words = text.split(" ");
  const rank = (at) => [String(classes[at]) === typed.trim(), searchable[at] === text, searchable[at].startsWith(text), true].indexOf(true);
  const found = [...classes.keys()].filter((at) => words.every((word) => searchable[at].includes(word)));
  return found.sort((one, other) => rank(one) - rank(other));
}

function option(choice) {
  const radio = made("input", { type: "radio", name: "class", value: choice, onchange: () => choose(choice) });
  const key = keyOf(choice) === null ? [] : [made("kbd", {}, keyOf(choice))];
  return made("label", {}, radio, ...key, made("bdi", {}, choice === NONE ? NONE_NAME : String(classes[choice])));
}

function offer() {
  const typed = element("typed").value, found = matching(typed);
  offered = found.slice(0, MOST_SHOWN);
  element("choices").replaceChildren(...offered.map(option));
  element("choices").scrollTop = 0;
  element("choices").classList.toggle("many", isSearched());
  element("none").replaceChildren(option(NONE));
  element("typed").hidden = element("matches").hidden = !isSearched();
  const more = found.length > offered.length ? ` Type more to see past the first ${MOST_SHOWN}.` : "";
  show("matches", found.length ? `${found.length.toLocaleString("en")} of ${classes.length.toLocaleString("en")} classes.${more}` : "No class has that in its name.");
  const asksForNone = folded(NONE_NAME).startsWith(folded(typed));
  choose(folded(typed) === "" ? null : (offered[0] ?? (asksForNone ? NONE : null)));
}

function choose(choice) {
  chosen = choice;
  for (const radio of document.getElementsByName("class")) {
    radio.checked = radio.value === String(choice);
    if (radio.checked) radio.parentElement.scrollIntoView({ block: "nearest" });
  }
  show("problem", "");
  showActions();
}

// Showing

function showActions() {
  show("save-text", busy ? "Please wait…" : chosen === null ? "Save" : `Save as ${nameOf(chosen)}`);
  show("skip-text", correcting ? "Keep it" : "Skip");
  element("case").inert = element("past").inert = element("undo").disabled = busy;
  element("undo").hidden = undo === null;
}

function present() {
  const item = shownItem();
  element("case").hidden = item === null;
  element("empty").hidden = item !== null;
  element("correcting").hidden = correcting === null;
  element("typed").value = "";
  unconfirmed = false;
  offer();
  if (item === null) return;
  if (correcting) show("correcting", `This is saved as ${correcting.name}, and stays so until you save another answer.`);
  const why = item.reason === "query" ? "picked at random, as a check" : "handed over for a person to decide";
  show("about", `Item ${item.id}, ${why}`);
  show("item", item.item ?? "No text came with this item. Look it up by its id.");
  element("item").scrollTop = 0;
  window.scrollTo(0, 0);
  focus();
}

function focus() {
  element(isSearched() ? "typed" : "item").focus({ preventScroll: true });
}

function showAnswers() {
  element("past").hidden = answers.length === 0;
  element("answers").replaceChildren(...answers.map((answer) => made("li", {},
    made("bdi", { className: "quiet" }, (answer.item.item ?? answer.item.id).slice(0, 200)),
    made("bdi", {}, answer.name),
    made("button", { type: "button", onclick: () => act(() => reopen(answer)) }, "Change"),
  )));
}

function remember(answer) {
  answers = [answer, ...answers.filter((each) => each.item.id !== answer.item.id)].slice(0, MOST_ANSWERS);
  showAnswers();
  undo = () => reopen(answer);
  try {
    sessionStorage.setItem("answers", JSON.stringify({ monitor, answers }));
  } catch {
    // Where storage is barred or full, the answers last only until a reload.
  }
}

function remembered() {
  try {
    const held = JSON.parse(sessionStorage.getItem("answers"));
    return held?.monitor === monitor ? held.answers : [];
  } catch {
    return [];
  }
}

// Steps

// A lease ends this page's earlier one.
async function lease(past) {
  const [item = null] = await call("v1/leases", "POST", { reviewer, after: past, seconds: LEASE_SECONDS });
  return item;
}

async function next() {
  leased = await lease(after);
  if (leased === null && after > 0) leased = await lease((after = 0));
}

// The item changes only if its lease ran out and another took it, or it was labelled elsewhere.
async function renew() {
  if (leased === null || document.hidden) return;
  const held = leased, item = await lease(held.round - 1);
  // A save that seemed to fail may have arrived. Saving again settles that.
  if (item?.id === held.id || (unconfirmed && !correcting)) return;
  leased = item;
  if (correcting) return;
  show("saved", `Someone else has taken or labelled item ${held.id}.`);
  present();
}

async function save() {
  const item = shownItem(), label = chosen === NONE ? null : classes[chosen];
  let name = nameOf(chosen), outcome = `${correcting ? "Corrected" : "Saved"} item ${item.id} as ${name}.`;
  show("saved", `Saving item ${item.id}…`);
  try {
    await call(correcting ? "v1/corrections" : "v1/labels", "POST", { id: item.id, label });
  } catch (error) {
    if (error.status !== 409) {
      unconfirmed = true;
      show("saved", "");
      throw new Error(`Your answer may not be saved. ${error.message} Save it again.`);
    }
    outcome = `Your answer was not saved. ${error.message.replace(/ If that was wrong.*$/, "")}`;
    name = "another answer, given before yours";
  }
  remember({ item, name });
  show("saved", outcome);
  if (correcting) return reopen(null);
  // The answer is safe even if no next item can be had; `poll` then says so, and tries again.
  [after, leased] = [item.round, null];
  await next().catch(() => show("empty", "Fetching the next item…"));
  present();
}

async function skip() {
  if (correcting) return reopen(null);
  const item = leased;
  after = item.round;
  await next();
  show("saved", leased?.id === item.id ? "No other item is waiting." : `Skipped item ${item.id}.`);
  undo = async () => {
    after = item.round - 1;
    await next();
    show("saved", leased?.id === item.id ? "" : `Someone else has taken or labelled item ${item.id}.`);
    reopen(null);
    undo = null;
  };
  present();
}

function reopen(answer) {
  correcting = answer;
  if (answer) undo = null;
  present();
}

// The monitor may have been restarted as another, with other classes and other items.
async function poll() {
  const found = await call("v1/review");
  show("queued", `${found.queued.toLocaleString("en")} waiting`);
  element("alarm").hidden = !found.alarm;
  const identity = JSON.stringify([found.classes, found.began]);
  if (identity !== monitor) {
    if (shownItem()) show("saved", "The monitor has changed, so this page has started afresh.");
    [monitor, classes, searchable] = [identity, found.classes, found.classes.map(folded)];
    [leased, correcting, undo, after, answers] = [null, null, null, 0, remembered()];
    showAnswers();
    present();
  }
  if (element("offline").textContent) await renew();
  if (shownItem() === null && found.queued > 0 && !document.hidden) {
    await next();
    if (leased) present();
  }
  const elsewhere = found.queued ? "Other reviewers have all that is waiting." : "Nothing is waiting.";
  show("empty", `${elsewhere} New items appear here by themselves.`);
}

// Requests take turns, so that no lease overtakes another.
function inTurn(action) {
  return (turn = turn.then(action, action));
}

// A reviewer's step. It is dropped if the item changes while it waits for its turn.
async function act(action) {
  if (busy) return;
  const item = shownItem();
  busy = true;
  show("problem", "");
  showActions();
  try {
    await inTurn(() => shownItem() === item && action());
  } catch (error) {
    show(shownItem() ? "problem" : "offline", error.message);
  }
  busy = false;
  showActions();
  focus();
}

function submit() {
  if (chosen === null) show("problem", "Choose a class first.");
  else act(save);
}

async function keepPolling() {
  try {
    await inTurn(poll);
    show("offline", "");
  } catch (error) {
    show("offline", `${error.message} Trying again.`);
  }
  setTimeout(keepPolling, 2000);
}

function onKey(event) {
  const typed = element("typed"), hasCommand = event.ctrlKey || event.metaKey;
  if (busy || event.isComposing) return;
  if (hasCommand && event.key === "z" && undo && !typed.value) {
    event.preventDefault();
    return act(undo);
  }
  if (shownItem() === null || hasCommand || event.altKey) return;
  if (event.key === "Enter" && !event.target.closest("button, a")) {
    event.preventDefault();
    if (!event.repeat) submit();
  } else if (event.key === "Escape" && typed.value) {
    typed.value = "";
    offer();
  } else if (event.key === "Escape") {
    if (!event.repeat) act(skip);
  } else if (event.target === typed && ["ArrowDown", "ArrowUp"].includes(event.key)) {
    event.preventDefault();
    const order = [...offered, NONE], place = order.indexOf(chosen);
    choose(order.at(event.key === "ArrowDown" ? (place + 1) % order.length : Math.max(place, 0) - 1));
  } else if (isSearched()) {
    if (/^\S$/u.test(event.key)) typed.focus();
  } else {
    const choice = [...classes.keys(), NONE].find((each) => keyOf(each) === event.key.toUpperCase());
    if (choice === undefined) return;
    choose(choice);
    focus();
  }
}

element("case").onsubmit = (event) => { event.preventDefault(); submit(); };
element("typed").oninput = offer;
element("skip").onclick = () => act(skip);
element("undo").onclick = () => act(undo);
document.onkeydown = onKey;
document.onvisibilitychange = () => inTurn(renew).catch(() => {});
window.onpagehide = () => lease(Number.MAX_SAFE_INTEGER).catch(() => {});
setInterval(document.onvisibilitychange, 1000 * LEASE_SECONDS / 4);
keepPolling();
