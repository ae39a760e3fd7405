//go:build integration

package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/testing/testenv"
)

// A case waits up to patience for something, and looks for it at every glance.
const patience, glance = 45 * time.Second, 40 * time.Millisecond

// tokyo is the zone of the browser.
func tokyo() *time.Location { return time.FixedZone("Tokyo", int(9*time.Hour/time.Second)) }

// tab is a browser that acts as a user does: with the mouse and the keyboard.
type tab struct {
	*testing.T
	ctx  context.Context
	base string

	mu      sync.Mutex
	console []string
	allowed []string
}

// newTab starts Chromium. Anything in its console fails the test, unless expectConsole has taken it.
func newTab(t *trial, base string, flags ...chromedp.ExecAllocatorOption) *tab {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(string(testenv.Chromium(t))), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("lang", "en-US"),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(options, flags...)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &tab{T: t.T, ctx: ctx, base: base}
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		listening.Wait()
		unexpected := slices.DeleteFunc(b.console, func(message string) bool {
			return slices.ContainsFunc(b.allowed, func(text string) bool { return strings.Contains(message, text) })
		})
		assert.Empty(t, unexpected, "the browser's console")
	})
	require.NoError(t, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.mu.Lock()
			b.console = append(b.console, message.String())
			b.mu.Unlock()
		}
	})
	b.look(1280, "light")
	_, err := chromedp.Call(ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Tokyo"})
	require.NoError(t, err)
	return b
}

// allowConsole lets the messages that have a text pass, however many of them come.
func (b *tab) allowConsole(text string) { b.allowed = append(b.allowed, text) }

// expectConsole takes the messages that the browser writes for a request that is meant to fail.
func (b *tab) expectConsole(text string) {
	b.Helper()
	b.eventually(text+" in the console", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return len(b.console) > 0
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, message := range b.console {
		assert.Contains(b, message, text)
	}
	b.console = nil
}

func (b *tab) eventually(what string, condition func() bool) {
	b.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(glance) {
		if time.Now().After(deadline) {
			page := eval[string](b, `location.href + "\n" + document.body.innerText`)
			require.FailNow(b, "waited in vain for "+what, "%.3000s", page)
		}
	}
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b, chromedp.Do(ctx, steps...))
}

func eval[T any](b *tab, script string, args ...any) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(script, args...)))
	require.NoError(b, err)
	return value
}

// until waits for a condition, also across a navigation.
func (b *tab) until(condition string, args ...any) {
	b.Helper()
	condition = fmt.Sprintf(condition, args...)
	b.eventually(condition, func() bool {
		met, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && Boolean(`+condition+`)`))
		return err == nil && met
	})
}

func (b *tab) look(width int64, scheme string) {
	b.do(chromedp.EmulateViewport(width, 800))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b, err)
}

func (b *tab) open(path string) {
	b.Helper()
	b.do(chromedp.Navigate(b.base + path))
	b.until(`document.querySelector("#main")`)
}

// sees waits until some element that is on show has the text.
func (b *tab) sees(selector, text string) {
	b.Helper()
	b.until(`[...document.querySelectorAll(%q)]
		.some((e) => e.checkVisibility() && (e.innerText ?? e.textContent).includes(%q))`, selector, text)
}

// aim waits for an element with the text that nothing covers, and returns its middle.
func (b *tab) aim(selector, text string) (x, y float64) {
	b.Helper()
	return b.aimAnd(selector, text, "true")
}

// holdUntilClick is a script that keeps live updates from moving the page until the mouse has been clicked.
// A real pointer does that by hovering, which a headless browser does not report.
const holdUntilClick = `((hold) => {
	hold.dataset.still = "";
	addEventListener("pointerup", () => hold.remove(), {once: true, capture: true});
	return document.body.appendChild(hold);
})(document.createElement("i"))`

// aimAnd is aim, and runs a script at the very moment at which it has found its target.
func (b *tab) aimAnd(selector, text, script string) (x, y float64) {
	b.Helper()
	b.until(`window.aimed = ((e) => {
		e?.scrollIntoView({block: "center", inline: "center"});
		const box = e?.getClientRects()[0], at = box && [box.x + box.width / 2, box.y + box.height / 2];
		return at && e.contains(document.elementFromPoint(...at)) && %s && at;
	})([...document.querySelectorAll(%q)]
		.find((e) => e.checkVisibility() && !e.matches(":disabled") && e.textContent.replace(/\s+/g, " ").includes(%q)))`,
		script, selector, text)
	at := eval[[2]float64](b, `aimed`)
	return at[0], at[1]
}

func (b *tab) click(selector, text string) {
	b.Helper()
	b.do(chromedp.MouseClickXY(b.aimAnd(selector, text, holdUntilClick)), chromedp.MouseEvent("mouseMoved", 0, 0))
}

// clickAgain clicks a point without aiming. The count is 2 for the second click of a double click.
func (b *tab) clickAgain(x, y float64, count int) {
	b.Helper()
	b.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(count)))
}

// back presses the browser's Back button, and waits for the page whose address ends as given.
func (b *tab) back(ending string) {
	b.Helper()
	eval[bool](b, `(history.back(), true)`)
	b.until(`location.href.endsWith(%q)`, ending)
}

// leave does something that loads another page, and waits for it.
func (b *tab) leave(by func()) {
	b.Helper()
	eval[bool](b, `window.left = true`)
	by()
	b.until(`!window.left`)
}

func (b *tab) follow(selector, text string) {
	b.Helper()
	b.leave(func() { b.click(selector, text) })
}

func (b *tab) keys(keys string) { b.do(chromedp.KeyEvent(keys)) }

func (b *tab) fill(selector, text string) {
	b.Helper()
	b.click(selector, "")
	eval[bool](b, `(document.activeElement.value = "", true)`)
	b.keys(text)
}

// choose sets a control whose picker is the browser's own.
func (b *tab) choose(selector, value string) {
	b.Helper()
	b.until(`document.querySelector(%q)?.matches(":enabled")`, selector)
	eval[bool](b, `((e) => (e.value = %q, e.dispatchEvent(new Event("change", {bubbles: true}))))
		(document.querySelector(%q))`, value, selector)
}

// texts returns the text of each element that a selector finds.
func (b *tab) texts(selector string) []string {
	b.Helper()
	return eval[[]string](b, `[...document.querySelectorAll(%q)].map((e) => e.textContent.trim())`, selector)
}

// search types into the box at the top of every page.
func (b *tab) search(text string) {
	b.Helper()
	b.leave(func() { b.fill(".find input", text+kb.Enter) })
}

// searchOn follows a search that a slow machine has cut short, until it has found something or ended.
func (b *tab) searchOn() {
	b.Helper()
	for len(b.texts("#cut-short")) > 0 && len(b.texts(".jobs li")) == 0 {
		b.follow("#cut-short a", "Search on")
	}
}

// pageThrough calls visit on the open page of a list, and on each page that follows.
func (b *tab) pageThrough(visit func()) {
	b.Helper()
	b.click("#live", "Live") // The page and its link to the next stay as they were read.
	for visit(); len(b.texts("[rel=next]")) > 0; visit() {
		b.follow("[rel=next]", "")
	}
	b.click("#live", "Paused")
}

// confirm answers the open dialog, which must ask the question, and waits for the report.
func (b *tab) confirm(question, report string) {
	b.Helper()
	b.sees("dialog[open] h2", question)
	b.shoot("dialog-" + strings.ReplaceAll(strings.TrimSuffix(question, "?"), " ", "-"))
	eval[bool](b, `(document.querySelector("#toast").textContent = "", true)`)
	b.click("dialog[open] .primary", "")
	b.sees("#toast", report)
}

func screenshots() string { return os.Getenv("JOBMILL_TEST_SCREENSHOTS") }

// shoot saves a picture of the page, if pictures are wanted.
func (b *tab) shoot(name string) {
	if screenshots() != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		require.NoError(b, err)
		require.NoError(b, os.WriteFile(filepath.Join(screenshots(), name+".png"), picture, 0o644))
	}
}

// shootWideAndNarrow checks the page at both widths, and saves both pictures if pictures are wanted.
func (b *tab) shootWideAndNarrow(name string) {
	b.Helper()
	for _, width := range []int64{375, 1280} {
		b.look(width, "light")
		b.isSound()
		b.shoot(fmt.Sprint(name, "-", width))
	}
}

// faults is a script that lists what is wrong with a page, whichever page it is. It takes the dashboard's address.
const faults = `(() => {
	const all = (selector) => [...document.querySelectorAll(selector)];
	const found = [];
	const report = (fault, elements) => found.push(...elements.map((e) => fault + ": " + e.outerHTML.slice(0, 200)));
	const root = document.documentElement;
	if (root.scrollWidth > root.clientWidth) found.push("the page scrolls sideways");
	report("stored text became markup", all("[data-planted], body script"));
	report("a control has no name", all("input:not([type=hidden]), select, textarea, button")
		.filter((e) => !(e.ariaLabel || e.labels.length || e.matches("button") && e.textContent.trim())));
	report("it is cut off by its frame", all(".card, .note, dialog[open], .jobs .name, .jobs .where")
		.filter((e) => e.scrollWidth > e.clientWidth + 1));
	report("its choice does not fit", all("dialog[open] select").filter((select) => {
		const pen = document.createElement("canvas").getContext("2d");
		pen.font = getComputedStyle(select).font;
		const paddingAndArrow = 40;
		return pen.measureText(select.selectedOptions[0].text).width > select.clientWidth - paddingAndArrow;
	}));
	const outside = performance.getEntriesByType("resource").filter(({name}) => !name.startsWith(%q));
	return [...found, ...outside.map(({name}) => "a request has left the mount point: " + name)];
})()`

// isSound checks what holds for every page.
func (b *tab) isSound() {
	b.Helper()
	assert.Empty(b, eval[[]string](b, faults, b.base), eval[string](b, `location.href + " at " + innerWidth`))
}
