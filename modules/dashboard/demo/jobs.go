package demo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

const (
	mailQueue    = "mail"
	mediaQueue   = "media"
	reportsQueue = "reports" // No worker serves it, so that something needs attention.
)

// task is the payload of most kinds.
type task struct {
	Number   int    `json:"number"`
	Customer string `json:"customer"`
	Email    string `json:"email"`
	Note     string `json:"note,omitempty"`
	Trouble  string `json:"trouble,omitempty"`
}

// The troubles that a task can be in. Each passes, so that a retry from the dashboard succeeds.
const (
	flaky  = "flaky"  // The first attempt fails.
	broken = "broken" // Attempts fail until the job has been Failed once.
)

const (
	sendMail       = queue.Kind[task]("mail.send")
	callWebhook    = queue.Kind[task]("webhook.deliver")
	renderInvoice  = queue.Kind[task]("invoice.render")
	reserveStock   = queue.Kind[task]("order.reserve")
	chargeCard     = queue.Kind[task]("order.charge")
	shipOrder      = queue.Kind[task]("order.ship")
	resizeImage    = queue.Kind[task]("image.resize")
	publishAlbum   = queue.Kind[task]("album.publish")
	importCatalog  = queue.Kind[task]("catalog.import")
	exportSales    = queue.Kind[task]("sales.export")
	syncContact    = queue.Kind[task]("crm.sync")
	expireSessions = queue.Kind[task]("sessions.expire")
	postEntry      = queue.Kind[task]("ledger.post")
	sendText       = queue.Kind[task]("sms.send")
	archiveOrders  = queue.Kind[task]("orders.archive")
	handleReturn   = queue.Kind[task]("order.return")
	fetchFeed      = queue.Kind[feed]("feed.fetch")
)

// shop makes jobs on one goroutine, and handles them on any.
type shop struct {
	queue   *queue.Queue
	mark    string
	live    bool // Whether handlers take their time.
	random  *rand.Rand
	serial  int
	clock   *Clock
	backoff time.Duration
}

func (s *shop) task(trouble string) task {
	s.serial++
	customer := [...]string{"acme", "initech", "globex", "umbrella", "hooli"}[s.random.IntN(5)]
	email := fmt.Sprintf("buyer%d@%s.example", s.serial, customer)
	return task{Number: 1000 + s.serial, Customer: customer, Email: email, Note: s.mark, Trouble: trouble}
}

func (s *shop) everyday() queue.Spec {
	t := s.task("")
	switch roll := s.random.IntN(100); {
	case roll < 45:
		return sendMail.Job(t, queue.On(mailQueue))
	case roll < 65:
		return resizeImage.Job(t, queue.On(mediaQueue))
	case roll < 80:
		return renderInvoice.Job(t, queue.Unique(fmt.Sprintf("invoice-%d%s", t.Number, s.mark)))
	case roll < 82:
		t.Trouble = flaky
	}
	return s.webhook(t)
}

func (s *shop) webhook(t task) queue.Spec {
	return callWebhook.Job(t, queue.LimitKey("customer", t.Customer+s.mark), queue.MaxAttempts(3))
}

func (s *shop) bounce() queue.Spec { return sendMail.Job(s.task(broken), queue.On(mailQueue)) }

// order is a workflow: two steps side by side, then shipping, then an invoice and a mail.
func (s *shop) order(declined bool) []queue.Spec {
	t := s.task("")
	payment := t
	if declined {
		payment.Trouble = broken
	}
	reserve, charge := reserveStock.Job(t), chargeCard.Job(payment, queue.Priority(10))
	ship := shipOrder.Job(t, queue.WaitFor(queue.OnSuccess, reserve.ID(), charge.ID()))
	shipped := queue.WaitFor(queue.OnSuccess, ship.ID())
	return []queue.Spec{reserve, charge, ship, renderInvoice.Job(t, shipped), sendMail.Job(t, shipped, queue.On(mailQueue))}
}

// album is a batch.
func (s *shop) album(images int) []queue.Spec {
	specs := []queue.Spec{publishAlbum.Batch(queue.OnSuccess, s.task(""), queue.On(mediaQueue))}
	for range images {
		specs = append(specs, resizeImage.Job(s.task(""), queue.On(mediaQueue), queue.InBatch(specs[0].ID())))
	}
	return specs
}

// minute returns the jobs of a minute in the past.
func (s *shop) minute(ago int) (specs []queue.Spec) {
	for range 110 + int(35*math.Sin(float64(ago)/7)) + s.random.IntN(25) {
		specs = append(specs, s.everyday())
	}
	if 3 <= ago && ago <= 8 { // A customer's endpoint was down.
		for range 7 {
			specs = append(specs, s.webhook(s.task(broken)))
		}
	}
	if ago%9 == 2 && ago < 30 {
		specs = append(specs, exportSales.Job(s.task(""), queue.On(reportsQueue)))
	}
	if ago%9 == 2 {
		specs = append(specs, s.bounce(), s.bounce())
	}
	if ago%20 == 1 {
		specs = append(specs, renderInvoice.Job(s.task(broken), queue.MaxAttempts(1)))
		specs = append(specs, s.order(true)...)
	}
	return append(specs, s.order(false)...)
}

// open stores the settings, and the jobs that are unfinished when the demo starts.
func (s *shop) open(ctx context.Context) error {
	q := s.queue
	specs := append(s.album(60),
		importCatalog.Job(s.task(""), queue.Priority(20)),
		sendMail.Job(s.task(""), queue.On(mailQueue), queue.After(time.Hour), queue.StartWithin(time.Millisecond)))
	for i := range 12 {
		later := queue.After(time.Duration(i+1) * 20 * time.Minute)
		specs = append(specs, sendMail.Job(s.task(""), queue.On(mailQueue), later), syncContact.Job(s.task(flaky)))
	}
	_, err := q.Enqueue(ctx, specs...)
	return errors.Join(err,
		q.SetLimit(ctx, queue.Scope{Queue: mailQueue}, queue.Limit{Rate: 600, Per: time.Minute}),
		q.SetLimit(ctx, queue.Scope{Kind: string(resizeImage)}, queue.Limit{Concurrency: 3}),
		q.SetLimit(ctx, queue.Scope{Group: "customer"}, queue.Limit{Concurrency: 2}),
		q.SetLimit(ctx, queue.Scope{Group: "customer", Key: "acme" + s.mark}, queue.Limit{Concurrency: 5}),
		expireSessions.Recur(ctx, q, "expire-sessions", queue.Recurrence{Cron: "@every 10s"}, s.task("")),
		importCatalog.Recur(ctx, q, "import-catalog", queue.Recurrence{Cron: "*/15 * * * *"}, s.task("")),
		exportSales.Recur(ctx, q, "export-sales", queue.Recurrence{Cron: "@every 5s"}, s.task(""), queue.On(reportsQueue)),
		sendMail.Recur(ctx, q, "weekly-digest", queue.Recurrence{Cron: "0 7 * * MON"}, s.task(""), queue.On(mailQueue)),
	)
}
