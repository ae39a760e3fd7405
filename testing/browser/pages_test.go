//go:build integration

package browser

import (
	"fmt"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/dashboard"
	"github.com/jobmill/jobmill/modules/queue"
)

func everyPage(t *trial) {
	mark := markup
	if screenshots() != "" {
		mark = ""
	}
	s, b := newShop(t, mark)
	for _, stop := range s.tour(mark) {
		b.open(stop.path)
		b.searchOn()
		b.sees(stop.selector, stop.text)
		for _, width := range []int64{375, 1024, 1280} {
			b.look(width, "light")
			b.isSound()
			b.shoot(fmt.Sprintf("%s-%d-light", stop.name, width))
			if screenshots() != "" {
				b.look(width, "dark")
				b.shoot(fmt.Sprintf("%s-%d-dark", stop.name, width))
			}
		}
	}
}

func aReaderHasNoActions(t *trial) {
	s, b := newShop(t, markup)
	s.readOnly.Store(true)
	for _, stop := range s.tour(markup) {
		b.open(stop.path)
		b.sees(".user", "read only")
		assert.Empty(t, b.texts("dialog, [type=checkbox], main [type=button]:not([data-copy])"), stop.name)
	}
}

func emptyAndErrorStates(t *trial) {
	s := newSite(t, markup)
	b := newTab(t, s.url)
	b.open("")
	for _, page := range [][2]string{{"Jobs", "No jobs yet"}, {"Failures", "No jobs yet"}, {"Queues", "No jobs yet"},
		{"Kinds", "No jobs yet"}, {"Keys", "No keys"},
		{"Recurring", "No recurring jobs"}, {"Nodes", "No worker is running"}, {"Overview", "No jobs yet"}} {
		b.follow("#nav a", page[0])
		b.sees(".empty", page[1])
		b.shoot("empty-" + page[0])
		b.isSound()
	}

	s.down.Store(true)
	b.sees("#stale", "This page is out of date")
	b.shoot("stale")
	s.down.Store(false)
	_, err := queue.Kind[int]("first").Enqueue(t.Context(), s.queue, 1)
	require.NoError(t, err)
	b.until(`document.querySelector("#stale").hidden && !document.querySelector(".empty")`)
	b.sees(".tile.ready b", "1")
	b.expectConsole("502")

	for _, page := range [][3]string{
		{"job?id=" + queue.NewID().String(), "deleted, or purged", "404"},
		{"no/such/page", "no such page", "404"},
		{"jobs?state=" + url.QueryEscape(markup), "data-planted", "400"},
	} {
		b.open(page[0])
		b.sees("#problem", page[1])
		b.isSound()
		b.shoot("error-" + page[2])
		b.expectConsole(page[2])
	}
}

func findingJobs(t *trial) {
	s, b := newShop(t, markup)
	b.open("")
	b.follow(".segments a", "24h")
	b.sees(".chart h3", "jobs per 20m")
	b.follow(".tile", "Succeeded")
	b.leave(func() { b.choose("[name=queue]", "mail") })
	b.leave(func() { b.choose("[name=kind]", "mail.send") })
	b.leave(func() { b.choose("[name=since]", "1h") })
	assert.Equal(t, "?state=succeeded&queue=mail&kind=mail.send&since=1h", eval[string](b, `location.search`))
	first := eval[string](b, `document.querySelector(".jobs li").id`)
	b.follow("#pager a", "Next page")
	assert.False(t, eval[bool](b, `!!document.getElementById(%q)`, first))
	b.follow("#pager a", "earliest first")

	b.choose("[name=since]", "between")
	b.choose("[data-bound=until]", "2001-02-03T13:00")
	b.follow("#filters button", "Search")
	b.sees(".empty", "No jobs match")
	assert.Contains(t, eval[string](b, `location.search`), "until=2001-02-03T04%3A00", "the browser is in Tokyo")
	assert.Equal(t, "2001-02-03T13:00", eval[string](b, `document.querySelector("[data-bound=until]").value`))

	id, err := queue.ParseID(strings.TrimPrefix(s.page("order.charge", queue.Failed), "job?id="))
	require.NoError(t, err)
	for _, text := range []string{"CARD WAS DECLINED" + markup, id.String()} {
		b.keys("/")
		b.until(`document.activeElement.matches(".find input")`)
		b.leave(func() { b.fill(".find input", text+kb.Enter) })
		b.searchOn()
		assert.Equal(t, 1, eval[int](b, `document.querySelectorAll(".jobs li").length`))
		b.isSound()
	}
	b.follow("#of-key a", "Look for it as text")
	assert.Equal(t, "?text="+id.String(), eval[string](b, `location.search`))
	b.searchOn()
	b.follow(".jobs .name", "order.charge")
	job, err := s.queue.Job(t.Context(), id)
	require.NoError(t, err)
	b.sees("#facts time", job.CreatedAt.In(tokyo()).Format("Jan 2, 2006, 3:04:05"))
	b.follow(".graph a", "order.ship")
	b.sees("h1", "Cancelled")

	b.open(s.page("album.publish"))
	b.follow("#batch a", "List them")
	b.sees(".jobs", "image.resize")
	b.open("nodes")
	b.follow("tbody a", "of 6 slots")
	b.sees("#of-node", "one node")

	const background = `getComputedStyle(document.documentElement).backgroundColor`
	light := eval[string](b, background)
	b.click("#theme", "")
	b.open("jobs?size=" + fmt.Sprint(dashboard.MaxPage))
	assert.NotEqual(t, light, eval[string](b, background))
}

func signingInWithAToken(t *trial) {
	const token = "a-token-for-the-browser"
	s := newSite(t, "")
	require.NoError(t, s.queue.Pause(t.Context(), "mail"))
	authorize, err := dashboard.Token(token, dashboard.Operate)
	require.NoError(t, err)
	handler, err := dashboard.New(s.queue, authorize, dashboard.Config{})
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	b := newTab(t, strings.Replace(server.URL, "//", "//ada:"+token+"@", 1)+"/") // A headless browser shows no prompt.
	b.open("queues")
	b.sees(".user", "ada (token)")
	b.click("#queue-mail button", "Resume")
	b.sees("#toast", "Resumed mail")
	assert.Empty(t, s.settings().Paused)
	b.open("jobs?q=tea")
	b.until(`location.search === "?text=tea"`)
}

func signingInWithTheLinkOfTheRun(t *trial) {
	s := newSite(t, "")
	require.NoError(t, s.queue.Pause(t.Context(), "mail"))
	server, err := dashboard.NewServer(dashboard.ServerConfig{Address: "127.0.0.1:0"})
	require.NoError(t, err)
	handler, err := dashboard.New(s.queue, server.Authorizer(), dashboard.Config{})
	require.NoError(t, err)
	links, ended := make(chan string, 1), make(chan error, 1)
	go func() { ended <- server.Serve(t.Context(), handler, func(link string) { links <- link }) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	base, query, found := strings.Cut(<-links, "?")
	require.True(t, found, "the link has a token")

	b := newTab(t, base)
	b.open("?" + query)
	assert.Regexp(t, "^"+regexp.QuoteMeta(base)+`\w+/$`, eval[string](b, `location.href`))
	b.follow("#nav a", "Queues")
	b.click("#queue-mail button", "Resume")
	b.sees("#toast", "Resumed mail")
}

func aLogIsLive(t *trial) {
	s, b := newShop(t, markup)
	b.open(s.page("catalog.import", queue.Running))
	b.sees("#progress", "of 300"+markup)
	const lines = `document.querySelectorAll(".log div").length`
	b.until(lines+` > %d`, eval[int](b, lines))
	b.isSound()
	b.click("#live", "Live")
	b.sees("#live", "Paused")
	b.click("#do-cancel", "")
	b.confirm("Cancel 1 job?", "Cancelled 1 job.")
	b.sees("h1", "Cancelled")
}
