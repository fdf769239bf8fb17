"use strict";

// The server limits each student's rate by this name, which lasts only as long as the page.
const student = crypto.getRandomValues(new Uint32Array(2)).join("-");
const storageKey = `symgen:${document.getElementById("exercises").dataset.version}`;
const forms = [...document.querySelectorAll(".exercise")];

// A browser may forbid storage. The page then forgets on reloading.
function stored(action) {
  try {
    return action(localStorage);
  } catch {
    return null;
  }
}

const states = stored((storage) => JSON.parse(storage.getItem(storageKey))) ?? {};

function showProgress() {
  const solved = forms.filter((form) => form.classList.contains("solved")).length;
  document.getElementById("progress").textContent = `${solved} of ${forms.length} solved`;
}

async function ask(address, body) {
  const request = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    return await (await fetch(address, request)).json();
  } catch {
    return { refusal: "The server did not answer. Check your connection, and try again." };
  }
}

function setUp(form) {
  const { answer, mode, check, hint } = form.elements;
  const [feedback, hints] = [form.querySelector(".feedback"), form.querySelector(".hints")];
  const [exercise, hintCount] = [form.dataset.exercise, Number(form.dataset.hints)];
  const state = (states[exercise] ??= { answer: "", mode: "answer", hints: 0, solved: false });
  let isChecking = false;

  function draw() {
    const isWorking = state.mode === "working";
    mode.value = state.mode;
    answer.rows = isWorking ? 4 : 1;
    answer.placeholder = isWorking ? "One step to a line" : "Type your answer";
    answer.enterKeyHint = isWorking ? "enter" : "go";
    answer.style.height = "auto";
    answer.style.height = `${answer.scrollHeight + 2}px`;
    const left = hintCount - state.hints;
    hint.textContent = left > 1 ? `Hint (${left - 1} left)` : left ? "Show the result" : "No more hints";
    // Unlike disabled, this leaves the keyboard's focus where it is.
    hint.setAttribute("aria-disabled", !left);
    check.setAttribute("aria-disabled", isChecking);
    form.classList.toggle("solved", state.solved);
    showProgress();
  }

  function update(changes) {
    Object.assign(state, changes);
    stored((storage) => storage.setItem(storageKey, JSON.stringify(states)));
    draw();
  }

  function refuse(message) {
    feedback.innerHTML = '<div class="verdict refused"><p></p></div>';
    feedback.querySelector("p").textContent = message;
    feedback.classList.remove("stale");
  }

  async function reveal(count) {
    const reply = await ask(`hint?${new URLSearchParams({ exercise, count })}`);
    if (reply.refusal) return refuse(reply.refusal);
    for (const html of reply.hints.slice(hints.children.length)) hints.insertAdjacentHTML("beforeend", `<li>${html}</li>`);
    update({ hints: hints.children.length });
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isChecking) return;
    if (!answer.value.trim()) return answer.focus();
    const [typed, working, revealed] = [answer.value, state.mode === "working", state.solved || state.hints === hintCount];
    isChecking = true;
    feedback.classList.add("stale");
    draw();
    const reply = await ask("check", { exercise, answer: typed, working, revealed, student });
    isChecking = false;
    if (reply.refusal) refuse(reply.refusal);
    else feedback.innerHTML = reply.html;
    feedback.classList.toggle("stale", answer.value !== typed);
    update({ solved: state.solved || reply.status === "correct" });
    feedback.firstElementChild.scrollIntoView({ block: "nearest" });
  });
  answer.addEventListener("keydown", (event) => {
    const checks = event.ctrlKey || event.metaKey || (state.mode === "answer" && !event.shiftKey);
    if (event.key === "Enter" && checks && !event.isComposing) {
      event.preventDefault();
      form.requestSubmit();
    }
  });
  answer.addEventListener("input", () => {
    feedback.classList.add("stale");
    const gainsLines = answer.value.trim().includes("\n") && !state.answer.trim().includes("\n");
    update({ answer: answer.value, mode: gainsLines ? "working" : state.mode });
  });
  answer.addEventListener("focus", () => forms.forEach((other) => other.classList.toggle("active", other === form)));
  for (const radio of mode) radio.addEventListener("change", () => update({ mode: mode.value }));
  hint.addEventListener("click", async () => {
    if (state.hints === hintCount) return;
    await reveal(state.hints + 1);
    hint.scrollIntoView({ block: "nearest" });
  });
  for (const key of form.querySelectorAll(".keys button")) {
    key.addEventListener("pointerdown", (event) => event.preventDefault()); // The phone's keyboard stays up.
    key.addEventListener("click", () => {
      answer.setRangeText(key.textContent, answer.selectionStart, answer.selectionEnd, "end");
      answer.focus();
      answer.dispatchEvent(new Event("input"));
    });
  }

  addEventListener("resize", draw);
  answer.value = state.answer;
  draw();
  if (state.hints) reveal(state.hints);
}

forms.forEach(setUp);
document.getElementById("forget").addEventListener("click", () => {
  if (!confirm("Clear your answers and hints on this page?")) return;
  stored((storage) => storage.removeItem(storageKey));
  location.reload();
});
