package scenarios_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/channel"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

type (
	smtp struct{ Host string }
	mail struct{ To string }
)

const sendMail = queue.Kind[mail]("mail")

func TestAnyConstructorCanTakeASettingsSection(t *testing.T) {
	handler := func(*settings.Section[smtp]) work.Handler[mail] { return nil }
	for _, provider := range []any{
		sendMail.Provide(handler),
		channel.Provide("Mail", channel.Config[mail]{}, handler),
		host.Add(host.Checks, func(*settings.Section[smtp]) func(context.Context) error { return nil }),
	} {
		require.NoError(t, host.New(nil, sqlitestore.Provide, queue.Provide, provider).Check())
	}
}

func TestWiringMistakesAreNamed(t *testing.T) {
	require.ErrorContains(t, host.New(nil, sqlitestore.Provide,
		sendMail.Provide(func() work.Handler[mail] { return nil })).Check(), "nothing provides *queue.Worker")
	bare := func() func(context.Context, mail) error { return nil }
	require.ErrorContains(t, host.New(nil, sqlitestore.Provide, queue.Provide, sendMail.Provide(bare)).Check(),
		"a constructor that returns a work.Handler[")
}
