// Command onboarding is a sign-up written as one function: it mails a link, waits two days for the confirmation,
// charges, and refunds if a later step fails or the customer cancels. It needs no account anywhere.
package main

import (
	"time"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/dashboard"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

// Options are the program's own arguments.
type Options struct {
	CoolingOff time.Duration `help:"how long after the charge a customer can still cancel"`
	Seats      int           `min:"0" help:"the most accounts; a sign-up past them is refunded"`
}

func main() { program().Main() }

func program() *host.Program {
	return host.New(nil,
		host.Name("onboarding"),
		host.About("Signs customers up over HTTP, each by a durable flow."),
		host.Defaults("-Database", "onboarding.db"),
		argparse.Declare(Options{CoolingOff: 24 * time.Hour, Seats: 100}),
		sqlitestore.Provide, queue.Provide, newPrinter, newSignUps,
		signUp.Provide(func(s *signUps) work.Handler[User] { return s.onboard }),
		dashboard.Provide, newDesk, dashboard.ProvideRoutes((*desk).routes),
	)
}
