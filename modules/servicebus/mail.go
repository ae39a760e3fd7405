package servicebus

import (
	"cmp"
	"context"
	"errors"
	"net/mail"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/jobmill/jobmill/modules/work"
)

// mailLife is how long NuGet lets a mail wait, since it may hold personal data.
const mailLife = 48 * time.Hour

// Mail is an e-mail for NuGet's mail service. It needs a recipient.
type Mail struct {
	Subject       string
	PlainTextBody string
	HTMLBody      string `json:"HtmlBody"`
	Sender        string // An address. Empty means the Mailer's.
	To            []string
	CC            []string
	Bcc           []string
	ReplyTo       []string
	TrackingID    uuid.UUID `json:"MessageTrackingId"` // It is also the message's id. Zero means a random one.
}

// Mailer hands mail to NuGet's mail service, through its topic. It is safe for concurrent use.
type Mailer struct {
	sender *Sender[Mail]
	from   string
}

// NewMailer returns a Mailer whose mail is by default from that address, which may have the form "Name <address>".
func NewMailer(from string, cfg SenderConfig) (*Mailer, error) {
	address, err := mail.ParseAddress(from)
	if err != nil {
		return nil, errors.New("servicebus: the mail's sender must have the form Name <someone@example.com>")
	}
	cfg.LegacyEnvelope = true
	sender, err := NewSender[Mail](cfg)
	if err != nil {
		return nil, err
	}
	return &Mailer{sender, address.Address}, nil
}

// Send returns once the topic has m.
func (mailer *Mailer) Send(ctx context.Context, m Mail) error {
	m.Sender = cmp.Or(m.Sender, mailer.from)
	m.TrackingID = cmp.Or(m.TrackingID, uuid.New())
	if len(m.To)+len(m.CC)+len(m.Bcc) == 0 {
		return work.Permanent(errors.New("servicebus: the mail has no recipient; set To, CC or Bcc"))
	}
	for _, address := range slices.Concat(m.To, m.CC, m.Bcc, m.ReplyTo, []string{m.Sender}) {
		if _, err := mail.ParseAddress(address); err != nil {
			return work.Permanent(errors.New("servicebus: each address of a mail must have the form someone@example.com"))
		}
	}
	for _, list := range []*[]string{&m.To, &m.CC, &m.Bcc, &m.ReplyTo} {
		*list = append([]string{}, *list...) // An empty list must not be null.
	}
	return mailer.sender.SendWith(ctx, m, Header{
		ID: m.TrackingID.String(), TimeToLive: mailLife,
		Properties: map[string]any{"SchemaName": "EmailMessageData", "SchemaVersion": int32(1)},
	})
}

// Close fails the sends that still wait, and closes the connection.
func (mailer *Mailer) Close(ctx context.Context) error { return mailer.sender.Close(ctx) }
