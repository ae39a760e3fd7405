// Calls of the JSON API, and the dialogs that wait for them.
"use strict";

// These times are in ms. They outlast the server's own, which are 10 s for a read and 20 s for a change.
const readTime = 15000;
const changeTime = 30000;

// call sends a GET, or a POST if there is a body, which may be JSON text already.
// Its error has the status of the answer, if there was one.
async function call(path, body, signal) {
  const changes = body && !path.startsWith("api/preview/");
  const time = changes ? changeTime : readTime;
  const timeout = AbortSignal.timeout(time);
  const options = { signal: signal ? AbortSignal.any([signal, timeout]) : timeout };
  if (body) {
    const json = typeof body === "string" ? body : JSON.stringify(body);
    Object.assign(options, { method: "POST", headers: { "Content-Type": "application/json" }, body: json });
  }
  let response, text;
  try {
    response = await fetch(local(path), options);
    text = await response.text();
  } catch {
    const cause = timeout.aborted ? `The server did not answer within ${time / 1000} s.` : "The server cannot be reached.";
    throw new Error(cause + (changes ? " The change may or may not have been made." : ""));
  }
  const answer = parseOrNull(text);
  if (response.ok && answer) return answer;
  throw Object.assign(new Error(answer?.error ?? unexpected(response)), { status: response.status });
}

function parseOrNull(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

let toastTimer;
function toast(text, bad = false) {
  Object.assign($("#toast"), { textContent: text, className: bad ? "bad" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), bad ? 12000 : 5000);
}

// report shows the page as a change has left it, and says what was done.
async function report(text, bad = false) {
  await refresh();
  toast(text, bad);
}

// A Visit is one use of a dialog, from its opening to its closing. Answers reach a dialog only through
// its visit, so one that comes late cannot change or close a dialog that has been opened since.
class Visit {
  static current = null;
  #closing = new AbortController();

  // The dialog opens at once. It cannot be submitted until onSubmit has been called.
  constructor(dialog) {
    Visit.current?.close();
    Visit.current = this;
    this.dialog = dialog;
    this.form = $("form", dialog);
    this.submit = $(".primary", dialog);
    this.stop = null; // While this is set, Back and Escape call it and leave the dialog open.
    this.submit.disabled = true;
    this.form.onsubmit = (event) => event.preventDefault();
    this.say(".problem", "");
    dialog.oncancel = (event) => {
      event.preventDefault();
      this.back();
    };
    dialog.onclose = () => dialog.open || this.close(); // A browser may close it without asking.
    dialog.showModal();
    settle();
  }

  get open() {
    return Visit.current === this;
  }

  // read is call for an answer that nobody wants once the dialog has closed.
  async read(path, body) {
    const answer = await call(path, body, this.#closing.signal);
    this.#closing.signal.throwIfAborted();
    return answer;
  }

  say(selector, text) {
    if (this.open) $(selector, this.dialog).textContent = text;
  }

  // prepare runs what fills the dialog, and shows its error there.
  async prepare(fill) {
    try {
      await fill();
    } catch (error) {
      this.say(".problem", error.message);
    }
    if (this.open) settle();
  }

  // onSubmit lets the dialog be submitted. act makes the change and ends the visit; an error keeps it open.
  onSubmit(act) {
    this.submit.disabled = false;
    this.form.onsubmit = async (event) => {
      event.preventDefault();
      this.submit.disabled = true;
      this.say(".problem", "");
      try {
        await act();
      } catch (error) {
        if (!this.open) return toast(error.message, true);
        this.say(".problem", error.message);
        this.submit.disabled = false;
      }
    };
  }

  back() {
    if (this.stop) this.stop();
    else this.close();
  }

  close() {
    if (!this.open) return;
    Visit.current = null;
    this.stop?.();
    this.#closing.abort();
    this.dialog.close();
    settle();
  }

  // end closes the dialog, if it is still this visit's, and reports.
  end(text, bad = false) {
    this.close();
    return report(text, bad);
  }
}

addEventListener("pagehide", () => Visit.current?.close());
